#include "stoker/models/onnx_builder.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "stoker/config/value.h"

namespace stoker {
namespace {

void add_tensor(OnnxGraph& graph, const std::string& name, const at::Tensor& tensor) {
  const at::Tensor values = tensor.to(tensor.is_floating_point() ? at::kFloat : at::kLong).contiguous();
  graph.add_constant(name, values.is_floating_point() ? OnnxGraph::Type::kFloat : OnnxGraph::Type::kInt64,
                     values.sizes().vec(), {static_cast<const char*>(values.data_ptr()), values.nbytes()});
}

Json window_attributes(kernels::Window window) {
  return {{"kernel_shape", {window.size, window.size}},
          {"strides", {window.stride, window.stride}},
          {"pads", std::vector(4, window.padding)}};
}

}  // namespace

std::string OnnxBuilder::image_input(const ImageSchema& images) {
  return input("pixel_values", Type::kFloat,
               {"batch", images.channels, images.eval_size.height, images.eval_size.width});
}

void OnnxBuilder::image_output(const std::string& logits, const ImageSchema& images) {
  output(logits, "logits", Json::array({"batch", images.classes.size()}));
}

std::string OnnxBuilder::weight(const std::string& name) {
  if (added_.insert(name).second) add_tensor(*this, name, state_.at(name)());
  return name;
}

std::string OnnxBuilder::constant(const at::Tensor& values) {
  const std::string& name = *added_.insert(fmt::format("constant_{}", added_.size())).first;
  add_tensor(*this, name, values);
  return name;
}

std::string OnnxBuilder::linear(const std::string& x, const std::string& layer) {
  const std::string transposed = layer + ".weight.T";
  if (added_.insert(transposed).second) add_tensor(*this, transposed, state_.at(layer + ".weight")().t());
  const std::string product = op("MatMul", {x, transposed});
  return state_.contains(layer + ".bias") ? op("Add", {product, weight(layer + ".bias")}) : product;
}

std::string OnnxBuilder::layer_norm(const std::string& x, const std::string& layer, double epsilon) {
  return op("LayerNormalization", {x, weight(layer + ".weight"), weight(layer + ".bias")},
            {{"axis", -1}, {"epsilon", epsilon}});
}

/// Runtimes recognise these operators in this order, and fuse them.
std::string OnnxBuilder::gelu(const std::string& x) {
  const std::string twice_the_share = op("Add", {op("Erf", {op("Div", {x, number(std::numbers::sqrt2)})}), number(1)});
  return op("Mul", {op("Mul", {x, twice_the_share}), number(0.5)});
}

std::string OnnxBuilder::transformer_block(std::string x, const std::string& prefix,
                                           const nn::TransformerBlockOptions& block, const std::string& mask) {
  const auto add_sublayer = [&](const nn::ResidualOptions& residual, const auto& branch) {
    const auto normalized = [&](const std::string& y) {
      return layer_norm(y, join_keys(prefix, residual.norm_name), block.norm_epsilon);
    };
    const bool is_pre_norm = block.norm == nn::NormPlace::kPre;
    std::string y = branch(is_pre_norm ? normalized(x) : x);
    if (!residual.scale_name.empty()) y = op("Mul", {y, weight(join_keys(prefix, residual.scale_name) + ".lambda1")});
    x = is_pre_norm ? op("Add", {y, x}) : normalized(op("Add", {y, x}));
  };
  if (const auto& part = block.self_attention)
    add_sublayer(part->residual,
                 [&](const std::string& input) { return attention(input, prefix, part->options, mask); });
  if (const auto& part = block.mlp) {
    add_sublayer(part->residual, [&](const std::string& input) {
      return linear(gelu(linear(input, join_keys(prefix, part->options.up_name))),
                    join_keys(prefix, part->options.down_name));
    });
  }
  return x;
}

std::string OnnxBuilder::attention(const std::string& x, const std::string& prefix, const nn::AttentionOptions& options,
                                   const std::string& mask) {
  const nn::AttentionOptions::Names& names = options.names;
  const int64_t size = state_.at(join_keys(prefix, names.query) + ".weight")().size(0) / options.heads;
  const auto heads_of = [&](const std::string& name, const Json& order) {
    return op("Transpose", {reshape(linear(x, join_keys(prefix, name)), {0, 0, options.heads, size})},
              {{"perm", order}});
  };
  const std::string queries = heads_of(names.query, {0, 2, 1, 3});
  std::string scores = op("MatMul", {queries, heads_of(names.key, {0, 2, 3, 1})});
  std::string positions;
  if (options.relative_reach) {
    positions = relative_positions(x, join_keys(prefix, names.relative_positions) + ".weight", *options.relative_reach);
    scores = op("Add", {scores, op("Einsum", {queries, positions}, {{"equation", "nhqs,qks->nhqk"}})});
  }
  scores = op("Div", {scores, number(std::sqrt(size))});
  const std::string p = op("Softmax", {mask.empty() ? scores : op("Add", {scores, mask})}, {{"axis", -1}});
  std::string attended = op("MatMul", {p, heads_of(names.value, {0, 2, 1, 3})});
  if (options.relative_reach)
    attended = op("Add", {attended, op("Einsum", {p, positions}, {{"equation", "nhqk,qks->nhqs"}})});
  return linear(reshape(op("Transpose", {attended}, {{"perm", {0, 2, 1, 3}}}), {0, 0, options.heads * size}),
                join_keys(prefix, names.output));
}

std::string OnnxBuilder::relative_positions(const std::string& x, const std::string& table, int64_t reach) {
  const std::string places = op("Range", {integer(0), op("Gather", {op("Shape", {x}), integer(1)}), integer(1)});
  const std::string distances = op("Sub", {places, op("Unsqueeze", {places, integers({1})})});
  return op("Gather",
            {weight(table), op("Add", {op("Clip", {distances, integer(-reach), integer(reach)}), integer(reach)})});
}

std::string OnnxBuilder::convolution(const std::string& x, const std::string& layer, kernels::Window window) {
  std::vector inputs{x, weight(layer + ".weight")};
  if (state_.contains(layer + ".bias")) inputs.push_back(weight(layer + ".bias"));
  return op("Conv", inputs, window_attributes(window));
}

std::string OnnxBuilder::image_norm(const std::string& x, const std::string& layer, const nn::NormOptions& options) {
  const Json epsilon = {{"epsilon", kernels::kNormEpsilon}};
  if (options.kind != nn::NormKind::kGroup) {
    return op("BatchNormalization",
              {x, weight(layer + ".weight"), weight(layer + ".bias"), weight(layer + ".running_mean"),
               weight(layer + ".running_var")},
              epsilon);
  }
  // This operator set has no group norm, which is an instance norm of each group.
  const auto by_channel = [&](const char* name) { return state_.at(layer + name)().view({-1, 1, 1}); };
  const int64_t groups = std::gcd(options.groups, by_channel(".weight").size(0));
  const std::string normalized =
      op("InstanceNormalization",
         {reshape(x, {0, groups, -1}), constant(at::ones({groups})), constant(at::zeros({groups}))}, epsilon);
  return op("Add", {op("Mul", {op("Reshape", {normalized, op("Shape", {x})}), constant(by_channel(".weight"))}),
                    constant(by_channel(".bias"))});
}

std::string OnnxBuilder::max_pool(const std::string& x, kernels::Window window) {
  return op("MaxPool", {x}, window_attributes(window));
}

}  // namespace stoker
