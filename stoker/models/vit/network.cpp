#include "stoker/models/vit/network.h"

#include "stoker/kernels/precision.h"
#include "stoker/models/onnx_builder.h"
#include "stoker/nn/conv2d.h"
#include "stoker/nn/token_split.h"
#include "stoker/nn/transformer/block.h"

namespace stoker::vit {
namespace {

/// Maps images [N, C, H, W] to [N × (1 + patches), hidden]. Each image's rows are its class token and then its patches.
class Embeddings : public nn::Layer {
 public:
  Embeddings(const VitOptions& options, int64_t channels, int64_t patches) : dropout_{"embeddings", options.dropout} {
    const int64_t hidden = options.hidden.value_or(0);
    const nn::Initializer normal = nn::Initializer::normal(options.initializer_range);
    class_token_ = declare("cls_token", {1, 1, hidden}, normal, {nn::Role::kAdditive}).tensor();
    positions_ = declare("position_embeddings", {1, 1 + patches, hidden}, normal, {nn::Role::kAdditive}).tensor();
    const nn::Window window{.size = options.patch_size, .stride = options.patch_size};
    projection_ = add<nn::Conv2d>("patch_embeddings.projection",
                                  nn::Conv2dOptions{channels, hidden, window, /*bias=*/true, normal});
  }

  at::Tensor forward(const at::Tensor& images, const nn::ForwardContext& context) const {
    const at::Tensor patches = kernels::to_fp32(projection_->forward(images)).permute({0, 2, 3, 1}).flatten(1, 2);
    const at::Tensor x = at::cat({class_token_.expand({images.size(0), -1, -1}), patches}, 1) + positions_;
    const nn::TokenSplit split(context);
    return kernels::dropout(split.scatter(kernels::to_half(x.flatten(0, 1))),
                            dropout_.mask(*this, context, split.own_rows()));
  }

 private:
  at::Tensor class_token_;
  at::Tensor positions_;
  std::shared_ptr<nn::Conv2d> projection_;
  nn::DropoutSite dropout_;
};

nn::TransformerBlockOptions layer_options(const VitOptions& options, const Group& tensor, int64_t number) {
  const bool is_dino = options.family == VitFamily::kDinov2;
  const int64_t last = options.layers.value_or(1) - 1;
  const double skip_rate =
      options.stochastic_depth * (last == 0 ? 1 : static_cast<double>(number) / static_cast<double>(last));
  const auto residual = [&](const std::string& plain_norm, int sublayer) {
    const std::string norm = is_dino ? fmt::format("norm{}", sublayer) : plain_norm;
    const std::string site = fmt::format("{}.{}", number, norm);
    return nn::ResidualOptions{norm,
                               {site + ".dropout", options.dropout},
                               {site + ".stochastic_depth", skip_rate},
                               is_dino ? fmt::format("layer_scale{}", sublayer) : ""};
  };
  const nn::Initializer normal = nn::Initializer::normal(options.initializer_range);

  nn::TransformerBlockOptions block{
      .dimensions = {options.hidden.value_or(0), tensor, [normal](int64_t /*fan_in*/) { return normal; }},
      .norm_epsilon = options.norm_epsilon,
      .is_last = number == last && !is_dino,
      .gathers_rows = number == last};
  block.self_attention = {{.names = {"attention.attention.query", "attention.attention.key",
                                     "attention.attention.value", "attention.output.dense"},
                           .heads = options.heads.value_or(1),
                           .dropout = {fmt::format("{}.attention", number), options.attention_dropout},
                           .qkv_bias = options.qkv_bias},
                          residual("layernorm_before", 1)};
  block.mlp = {{is_dino ? "mlp.fc1" : "intermediate.dense", is_dino ? "mlp.fc2" : "output.dense",
                options.feed_forward.value_or(0), nn::Activation::kGelu},
               residual("layernorm_after", 2)};
  return block;
}

/// Maps the class tokens [N, hidden] to logits [N, classes]. DINOv2's head gets all tokens, and also reads the mean of
/// each image's patches.
class Head : public nn::Layer {
 public:
  Head(const VitOptions& options, int64_t classes, int64_t patches)
      : patches_(options.family == VitFamily::kDinov2 ? patches : 0),
        norm_(add<nn::LayerNorm>(options.path_of("layernorm"), options.hidden.value_or(0), options.norm_epsilon)),
        classifier_(add<nn::Linear>("classifier", (patches_ > 0 ? 2 : 1) * options.hidden.value_or(0), classes,
                                    nn::Initializer::normal(options.initializer_range))) {}

  at::Tensor forward(const at::Tensor& x) const {
    if (patches_ == 0) return classifier_->forward(norm_->forward(x));
    const at::Tensor tokens = norm_->forward(x).view({x.size(0) / (1 + patches_), 1 + patches_, x.size(1)});
    return classifier_->forward(at::cat({tokens.select(1, 0), tokens.slice(1, 1).mean(1)}, 1));
  }

 private:
  int64_t patches_;
  std::shared_ptr<nn::LayerNorm> norm_;
  std::shared_ptr<nn::Linear> classifier_;
};

std::string layer_path(const VitOptions& options, int64_t number) {
  return options.path_of(fmt::format("encoder.layer.{}", number));
}

void build_graph(const VitOptions& options, const ImageSchema& images, OnnxBuilder& graph) {
  const std::string embeddings = options.path_of("embeddings");
  const std::string maps = graph.convolution(graph.image_input(images), embeddings + ".patch_embeddings.projection",
                                             {options.patch_size, options.patch_size});
  const std::string patches = graph.op("Transpose", {graph.reshape(maps, {0, 0, -1})}, {{"perm", {0, 2, 1}}});
  const std::string one_row_each =
      graph.op("Concat", {graph.op("Shape", {patches}, {{"end", 1}}), graph.integers({1, 1})}, {{"axis", 0}});
  std::string x = graph.op(
      "Concat", {graph.op("Expand", {graph.weight(embeddings + ".cls_token"), one_row_each}), patches}, {{"axis", 1}});
  x = graph.op("Add", {x, graph.weight(embeddings + ".position_embeddings")});
  for (int64_t i = 0; i < options.layers; ++i)
    x = graph.transformer_block(x, layer_path(options, i), layer_options(options, {}, i));
  x = graph.layer_norm(x, options.path_of("layernorm"), options.norm_epsilon);
  std::string features = graph.first_token(x);
  if (options.family == VitFamily::kDinov2) {
    const std::string rest =
        graph.op("Slice", {x, graph.integers({1}), graph.integers({INT64_MAX}), graph.integers({1})});
    features =
        graph.op("Concat", {features, graph.op("ReduceMean", {rest}, {{"axes", Json::array({1})}, {"keepdims", 0}})},
                 {{"axis", 1}});
  }
  graph.image_output(graph.linear(features, "classifier"), images);
}

}  // namespace

std::unique_ptr<Model> build_network(const VitOptions& options, const ImageSchema& images, Size grid,
                                     const Group& tensor) {
  auto model = std::make_unique<Model>();
  model->prepare = [tokens = 1 + grid.area()](const Tensors& inputs, nn::ForwardContext& context) {
    context.sequences = nn::SequenceLayout::uniform(inputs.at(0).size(0), tokens);
    context.output_rows = context.sequences.starts();
    return inputs;
  };
  model->add(options.path_of("embeddings"), std::make_shared<Embeddings>(options, images.channels, grid.area()));
  for (int64_t i = 0; i < options.layers; ++i)
    model->add(layer_path(options, i), std::make_shared<nn::TransformerBlock>(layer_options(options, tensor, i)));
  model->add("", std::make_shared<Head>(options, std::ssize(images.classes), grid.area()));
  model->build_onnx = std::bind_front(build_graph, options, images);
  model->heads = {options.heads.value_or(1)};
  model->output_layer = "classifier";
  return model;
}

}  // namespace stoker::vit
