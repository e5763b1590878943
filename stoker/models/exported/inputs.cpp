#include "stoker/models/exported/inputs.h"

#include "stoker/data/images/image.h"
#include "stoker/data/tensor_schema.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"

namespace stoker::exported {
namespace {

at::Tensor example_of(at::IntArrayRef shape, at::ScalarType type) { return at::empty({}, type).expand(shape); }

void check_head(const graph::Graph& graph, const Json& schema) {
  const std::vector<pt2::Size>& sizes = graph[graph.outputs.front()].sizes;
  const auto classes = static_cast<int64_t>(schema.value("classes", Json::array()).size());
  if (classes == 0 || (sizes.size() == 2 && sizes[1].example == classes)) return;
  const std::vector<int64_t> shape = graph[graph.outputs.front()].shape();
  throw OptionError("file",
                    "must first return [N, {0}] for the data's {0} classes or numbers; got {1} for its example. Give "
                    "the model a head of that size",
                    classes, shape);
}

InputAdapter for_images(const graph::Program& program, const ImageSchema& images) {
  for (const Size size : {images.train_size, images.eval_size})
    program.check_inputs({example_of({1, images.channels, size.height, size.width}, at::kFloat)});
  return std::identity();
}

InputAdapter for_texts(const graph::Program& program, const TextSchema& text) {
  if (text.is_for_pretraining() || text.target == Target::kTags || text.target == Target::kEmbedding)
    throw OptionError("", "takes texts only for classification and regression; for other jobs, use data: tensors");
  enum Role : uint8_t { kIds, kMask, kSegments };
  const graph::Graph& graph = program.graph();
  std::vector<Role> roles;
  for (const graph::ValueId id : graph.inputs) {
    // Other names say too little: in a `padding_mask`, for example, true stands for padding.
    static const std::map<std::string, Role> kRoles{{"attention_mask", kMask}, {"token_type_ids", kSegments}};
    roles.push_back(kRoles.contains(graph[id].name) ? kRoles.at(graph[id].name) : kIds);
  }
  if (std::ranges::count(roles, kIds) != 1)
    throw OptionError("file",
                      "must take the texts as input_ids, and perhaps attention_mask and token_type_ids; give the "
                      "arguments of its forward those names");
  // Without a mask, the result depends on the padding, which then must not depend on the batch.
  const std::vector<pt2::Size>& sizes = graph[graph.inputs.front()].sizes;
  std::optional<int64_t> length = std::ranges::count(roles, kMask) > 0 ? std::nullopt : std::optional(text.max_length);
  if (sizes.size() == 2 && sizes[1].expression.empty()) length = sizes[1].example;
  if (length.value_or(text.max_length) < text.max_length)
    throw OptionError("file", "takes texts of {0} tokens; set data.max_length={0}, or export it with a dynamic length",
                      length.value_or(0));
  Tensors examples;
  for (const graph::ValueId id : graph.inputs)
    examples.push_back(example_of({1, length.value_or(text.max_length)}, graph.dtype(id)));
  program.check_inputs(examples);

  return [roles, examples, length, padding = text.tokenizer->special().padding](const Tensors& inputs) {
    const PackedTokens tokens = PackedTokens::from(inputs);
    const at::Tensor offsets = tokens.offsets.slice(0, 0, tokens.output_rows.numel() + 1);
    const at::Tensor lengths = offsets.diff().unsqueeze(1);
    const int64_t longest = length.value_or(lengths.numel() == 0 ? 2 : lengths.max().item<int64_t>());
    const at::Tensor mask = at::arange(longest, at::kLong) < lengths;
    const std::array padded{at::full(mask.sizes(), padding, at::kLong).masked_scatter_(mask, tokens.ids), mask,
                            at::zeros(mask.sizes(), at::kLong).masked_scatter_(mask, tokens.segments)};
    Tensors ordered;
    for (size_t i = 0; i < roles.size(); ++i) ordered.push_back(padded.at(roles[i]).to(examples[i].dtype()));
    return ordered;
  };
}

InputAdapter for_tensors(const graph::Program& program, const TensorSchema& tensors) {
  const graph::Graph& graph = program.graph();
  const std::span<const TensorSchema::Column> columns = tensors.inputs();
  std::vector<std::string> names;
  std::vector<size_t> order;
  for (const graph::ValueId id : graph.inputs) {
    names.push_back(graph[id].name);
    const auto has_name = [&](const TensorSchema::Column& column) {
      return columns.size() == 1 || column.name == names.back() || column.name == fmt::format("input{}", order.size());
    };
    order.push_back(static_cast<size_t>(std::ranges::find_if(columns, has_name) - columns.begin()));
  }
  if (columns.size() != names.size() || std::ranges::count(order, columns.size()) > 0)
    throw OptionError("file", "takes the inputs {}; give the data's inputs those names, or input0, input1 and so on",
                      names);
  auto reorder = [order](const Tensors& inputs) {
    Tensors ordered;
    for (const size_t index : order) ordered.push_back(inputs.at(index));
    return ordered;
  };
  Tensors examples;
  for (const TensorSchema::Column& column : columns) examples.push_back(example_of(column.shape_for(1), column.dtype));
  program.check_inputs(reorder(examples));
  return reorder;
}

}  // namespace

InputAdapter adapt_inputs(const graph::Program& program, const Json& schema) {
  check_head(program.graph(), schema);
  if (ImageSchema::is_kind_of(schema)) return for_images(program, ImageSchema::from(schema));
  if (TextSchema::describes(schema)) return for_texts(program, TextSchema::from(schema));
  if (TensorSchema::describes(schema)) return for_tensors(program, TensorSchema::from(schema));
  if (schema.contains("max_length"))
    throw OptionError("",
                      "takes images, labelled texts or tensors; to train it on other data, save that as data: tensors");
  return std::identity();
}

}  // namespace stoker::exported
