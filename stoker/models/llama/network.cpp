#include "stoker/models/llama/network.h"

#include "stoker/kernels/precision.h"
#include "stoker/models/language_model.h"
#include "stoker/nn/token_split.h"
#include "stoker/nn/transformer/lm_head.h"

namespace stoker::llama {
namespace {

nn::TransformerBlockOptions layer_options(const LlamaOptions& options, const Group& tensor, int64_t number) {
  const nn::Initializer normal = nn::Initializer::normal(options.initializer_range);
  nn::AttentionOptions attention{
      .names = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"},
      .heads = options.heads.value_or(1),
      .dropout = {fmt::format("{}.attention", number), options.attention_dropout},
      .causal = true,
      .qkv_bias = options.attention_bias || options.family == LlamaFamily::kQwen2,
      .kv_heads = options.kv_heads,
      .head_size = options.head_size,
      .window = number >= options.full_layers ? options.window : std::nullopt,
      .output_bias = options.attention_bias,
      .norm_epsilon = options.norm_epsilon};
  if (options.family == LlamaFamily::kQwen3) {
    attention.names.query_norm = "self_attn.q_norm";
    attention.names.key_norm = "self_attn.k_norm";
  }
  nn::TransformerBlockOptions layer{
      .dimensions = {options.hidden, tensor, [normal](int64_t /*fan_in*/) { return normal; }},
      .norm_epsilon = options.norm_epsilon,
      .is_last = number + 1 == options.layers,
      .has_rms_norm = true};
  layer.self_attention = {attention, {"input_layernorm"}};
  layer.mlp = {{.up_name = "mlp.up_proj",
                .down_name = "mlp.down_proj",
                .features = options.feed_forward.value_or(0),
                .gate_name = "mlp.gate_proj",
                .bias = options.mlp_bias},
               {"post_attention_layernorm"}};
  return layer;
}

}  // namespace

std::unique_ptr<Model> build_network(const LlamaOptions& options, const Model::Context& context) {
  const int64_t tokens =
      language_model::Limits{options.vocab_size, options.max_positions}.check(LanguageSchema::from(context.schema));
  const nn::Division vocabulary = nn::Division::of(context.tensor, "vocab_size", tokens);
  const nn::Initializer normal = nn::Initializer::normal(options.initializer_range);
  auto model = language_model::make(options.max_positions, {{options.rotary, options.head_size.value_or(0)}});
  model->heads = {options.heads.value_or(1), options.kv_heads.value_or(options.heads.value_or(1))};
  model->has_dropout = options.attention_dropout > 0;

  const auto embedding = std::make_shared<nn::Embedding>(vocabulary, options.hidden, normal);
  language_model::add_block(
      *model, "model.embed_tokens", embedding, [embedding](const at::Tensor& ids, const nn::ForwardContext& forward) {
        return Tensors{nn::TokenSplit(forward).scatter(kernels::to_half(embedding->forward(ids)))};
      });
  for (int64_t i = 0; i < options.layers; ++i)
    language_model::add_layer(*model, fmt::format("model.layers.{}", i), layer_options(options, context.tensor, i));

  const auto head = std::make_shared<nn::Layer>();
  const auto norm = head->add<nn::RmsNorm>("model.norm", options.hidden, options.norm_epsilon);
  const auto table = options.tied
                         ? embedding
                         : head->add<nn::Embedding>("lm_head", vocabulary, options.hidden, normal, nn::Role::kDense);
  language_model::add_block(
      *model, "", head,
      [norm, table](const at::Tensor& x, const nn::ForwardContext& forward) {
        const nn::TokenSplit split(forward, forward.output_rows);
        return nn::lm_head(norm->forward(split.gather_in_tensor_group(x)), split, *table, {}, forward);
      },
      options.tied ? Tensors{embedding->weight().tensor()} : Tensors());
  model->output_layer = options.tied ? "model.embed_tokens" : "lm_head";
  return model;
}

}  // namespace stoker::llama
