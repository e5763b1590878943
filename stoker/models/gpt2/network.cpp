#include "stoker/models/gpt2/network.h"

#include <cmath>

#include "stoker/kernels/precision.h"
#include "stoker/models/language_model.h"
#include "stoker/nn/token_split.h"
#include "stoker/nn/transformer/lm_head.h"

namespace stoker::gpt2 {
namespace {

nn::TransformerBlockOptions layer_options(const Gpt2Options& options, const Group& tensor, int64_t number) {
  const auto site = [&](const char* name, double rate) {
    return nn::DropoutSite{fmt::format("{}.{}", number, name), rate};
  };
  const double deviation = options.initializer_range;
  nn::TransformerBlockOptions layer{
      .dimensions = {.hidden = options.hidden,
                     .tensor = tensor,
                     .initializer = [deviation](int64_t /*fan_in*/) { return nn::Initializer::normal(deviation); },
                     // Each layer adds to the residual stream twice, and the sum should not grow with the depth.
                     .output_initializer = nn::Initializer::normal(deviation / std::sqrt(2 * options.layers)),
                     .has_transposed_weights = true},
      .norm_epsilon = options.norm_epsilon,
      .is_last = number + 1 == options.layers};
  layer.self_attention = {{.names = {.query = "attn.c_attn", .output = "attn.c_proj"},
                           .heads = options.heads.value_or(1),
                           .dropout = site("attention", options.attention_dropout),
                           .causal = true},
                          {"ln_1", site("mix", options.dropout)}};
  layer.mlp = {{"mlp.c_fc", "mlp.c_proj", options.feed_forward.value_or(0), nn::Activation::kGeluTanh},
               {"ln_2", site("output", options.dropout)}};
  return layer;
}

}  // namespace

std::unique_ptr<Model> build_network(const Gpt2Options& options, const Model::Context& context) {
  const int64_t tokens =
      language_model::Limits{options.vocab_size, options.max_positions}.check(LanguageSchema::from(context.schema));
  const nn::Initializer normal = nn::Initializer::normal(options.initializer_range);
  auto model = language_model::make(options.max_positions, std::nullopt);
  model->heads = {options.heads.value_or(1)};
  model->has_dropout = options.dropout > 0 || options.embedding_dropout > 0 || options.attention_dropout > 0;

  const auto embeddings = std::make_shared<nn::Layer>();
  const auto words = embeddings->add<nn::Embedding>("wte", nn::Division::of(context.tensor, "vocab_size", tokens),
                                                    options.hidden, normal);
  const auto positions = embeddings->add<nn::Embedding>("wpe", options.max_positions, options.hidden, normal);
  const nn::DropoutSite dropout{"embeddings", options.embedding_dropout};
  language_model::add_block(*model, "transformer", embeddings,
                            [=](const at::Tensor& ids, const nn::ForwardContext& forward) {
                              const at::Tensor x = words->forward(ids) + positions->forward(forward.positions);
                              const nn::TokenSplit split(forward);
                              const at::Tensor own = split.scatter(kernels::to_half(x));
                              return Tensors{kernels::dropout(own, dropout.mask(*words, forward, split.own_rows()))};
                            });
  for (int64_t i = 0; i < options.layers; ++i)
    language_model::add_layer(*model, fmt::format("transformer.h.{}", i), layer_options(options, context.tensor, i));

  const auto norm = std::make_shared<nn::LayerNorm>(options.hidden, options.norm_epsilon);
  language_model::add_block(*model, "transformer.ln_f", norm,
                            [norm, words](const at::Tensor& x, const nn::ForwardContext& forward) {
                              const nn::TokenSplit split(forward, forward.output_rows);
                              return nn::lm_head(norm->forward(split.gather_in_tensor_group(x)), split, *words, {},
                                                 forward);
                            },
                            {words->weight().tensor()});
  model->output_layer = "transformer.wte";
  return model;
}

}  // namespace stoker::gpt2
