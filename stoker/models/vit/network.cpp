#include "stoker/models/vit/network.h"

#include "stoker/kernels/precision.h"
#include "stoker/nn/conv2d.h"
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
    return kernels::dropout(kernels::to_half(x.flatten(0, 1)), dropout_.mask(*this, context));
  }

 private:
  at::Tensor class_token_;
  at::Tensor positions_;
  std::shared_ptr<nn::Conv2d> projection_;
  nn::DropoutSite dropout_;
};

std::shared_ptr<nn::TransformerBlock> make_layer(const VitOptions& options, const Group& tensor, int64_t number) {
  const int64_t last = options.layers.value_or(1) - 1;
  const double skip_rate =
      options.stochastic_depth * (last == 0 ? 1 : static_cast<double>(number) / static_cast<double>(last));
  const auto residual = [&](const std::string& norm) {
    const std::string site = fmt::format("{}.{}", number, norm);
    return nn::ResidualOptions{norm, {site + ".dropout", options.dropout}, {site + ".stochastic_depth", skip_rate}};
  };
  const nn::Initializer normal = nn::Initializer::normal(options.initializer_range);

  nn::TransformerBlockOptions block{
      .dimensions = {options.hidden.value_or(0), tensor, [normal](int64_t /*fan_in*/) { return normal; }},
      .norm_epsilon = options.norm_epsilon,
      .is_last = number == last};
  block.self_attention = {{.names = {"attention.attention.query", "attention.attention.key",
                                     "attention.attention.value", "attention.output.dense"},
                           .heads = options.heads.value_or(1),
                           .dropout = {fmt::format("{}.attention", number), options.attention_dropout},
                           .qkv_bias = options.qkv_bias},
                          residual("layernorm_before")};
  block.mlp = {{"intermediate.dense", "output.dense", options.feed_forward.value_or(0), nn::Activation::kGelu},
               residual("layernorm_after")};
  return std::make_shared<nn::TransformerBlock>(block);
}

/// Maps the class tokens [N, hidden] to logits [N, classes].
class Head : public nn::Layer {
 public:
  Head(const VitOptions& options, int64_t classes)
      : norm_(add<nn::LayerNorm>("vit.layernorm", options.hidden.value_or(0), options.norm_epsilon)),
        classifier_(add<nn::Linear>("classifier", options.hidden.value_or(0), classes,
                                    nn::Initializer::normal(options.initializer_range))) {}

  at::Tensor forward(const at::Tensor& x) const { return classifier_->forward(norm_->forward(x)); }

 private:
  std::shared_ptr<nn::LayerNorm> norm_;
  std::shared_ptr<nn::Linear> classifier_;
};

}  // namespace

std::unique_ptr<Model> build_network(const VitOptions& options, const ImageSchema& images, Size grid,
                                     const Group& tensor) {
  auto model = std::make_unique<Model>();
  model->prepare = [tokens = 1 + grid.area()](const Tensors& inputs, nn::ForwardContext& context) {
    context.sequences = nn::SequenceLayout::uniform(inputs.at(0).size(0), tokens);
    context.output_rows = context.sequences.starts();
    return inputs;
  };
  model->add("vit.embeddings", std::make_shared<Embeddings>(options, images.channels, grid.area()));
  for (int64_t i = 0; i < options.layers; ++i)
    model->add(fmt::format("vit.encoder.layer.{}", i), make_layer(options, tensor, i));
  model->add("", std::make_shared<Head>(options, std::ssize(images.classes)));
  model->output_layer = "classifier";
  return model;
}

}  // namespace stoker::vit
