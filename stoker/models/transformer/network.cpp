#include "stoker/models/transformer/network.h"

#include <bit>
#include <cmath>

#include "stoker/data/text/pair_batch.h"
#include "stoker/kernels/precision.h"
#include "stoker/nn/token_split.h"
#include "stoker/nn/transformer/kv_cache.h"
#include "stoker/nn/transformer/lm_head.h"

namespace stoker::transformer {
namespace {

/// Row p has sin(p / 10000^(2i / size)) for each i below size / 2, and then the cosines.
at::Tensor make_sinusoids(int64_t count, int64_t size) {
  const at::Tensor table = at::empty({count, 2, size / 2}, at::kDouble);
  auto cells = table.accessor<double, 3>();
  for (int64_t i = 0; i < size / 2; ++i) {
    const double period = std::pow(10000, static_cast<double>(2 * i) / static_cast<double>(size));
    for (int64_t position = 0; position < count; ++position) {
      cells[position][0][i] = std::sin(static_cast<double>(position) / period);
      cells[position][1][i] = std::cos(static_cast<double>(position) / period);
    }
  }
  return table.flatten(1);
}

/// The shared embedding table. It scales its rows by √hidden, and adds the sinusoids of their positions.
class TokenEmbedding : public nn::Embedding {
 public:
  TokenEmbedding(const TransformerOptions& options, const nn::Division& vocabulary)
      : Embedding(vocabulary, options.hidden, nn::Initializer::normal(1 / std::sqrt(options.hidden))),
        dropout_(options.dropout) {}

  /// Maps `ids` [T] at `positions` [T] to [T, H]. `site` names the dropout.
  at::Tensor embed(const at::Tensor& ids, const at::Tensor& positions, const char* site,
                   const nn::ForwardContext& context) {
    const at::Tensor tokens = forward(ids);
    const int64_t needed = positions.max().item<int64_t>() + 1;
    if (!sinusoids_.defined() || sinusoids_.size(0) < needed) {
      const auto count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(needed)));
      sinusoids_ = move_to(make_sinusoids(count, tokens.size(1)), tokens.options());
    }
    const at::Tensor x = tokens * std::sqrt(tokens.size(1)) + kernels::embedding(sinusoids_, positions);
    const nn::TokenSplit split(context);
    return kernels::dropout(split.scatter(kernels::to_half(x)),
                            nn::DropoutSite{site, dropout_}.mask(*this, context, split.own_rows()));
  }

 private:
  double dropout_;
  at::Tensor sinusoids_;  // It has rows for as many positions as have been needed.
};

/// The LayerNorm that ends a stack of pre-norm layers. After post-norm layers, it does nothing.
class FinalNorm : public nn::Layer {
 public:
  explicit FinalNorm(const TransformerOptions& options) {
    if (options.norm == nn::NormPlace::kPre)
      norm_ = add<nn::LayerNorm>("layer_norm", options.hidden, kernels::kNormEpsilon);
  }

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) const {
    return norm_ ? norm_->forward(x, {}, {}, nn::TokenSplit(context).tensor()) : x;
  }

 private:
  std::shared_ptr<nn::LayerNorm> norm_;
};

std::shared_ptr<nn::TransformerBlock> make_layer(const TransformerOptions& options, const Group& tensor,
                                                 const std::string& name, bool is_decoder) {
  const auto attention = [&](const std::string& module, bool causal) {
    return nn::AttentionOptions{
        .names = {module + ".q_proj", module + ".k_proj", module + ".v_proj", module + ".out_proj"},
        .heads = options.heads.value_or(1),
        .dropout = {name + "." + module, options.attention_dropout.value_or(options.dropout)},
        .causal = causal};
  };
  const auto residual = [&](const char* norm, const char* site) {
    return nn::ResidualOptions{norm, {name + "." + site, options.dropout}};
  };
  nn::TransformerBlockOptions block{.dimensions = {options.hidden, tensor, nn::Initializer::by_fan_in},
                                    .norm = options.norm};
  block.self_attention = {attention("self_attn", /*causal=*/is_decoder), residual("self_attn_layer_norm", "self")};
  if (is_decoder)
    block.cross_attention = {attention("encoder_attn", /*causal=*/false), residual("encoder_attn_layer_norm", "cross")};
  block.mlp = {{"fc1", "fc2", options.feed_forward.value_or(0), nn::Activation::kRelu},
               residual("final_layer_norm", "feed_forward")};
  return std::make_shared<nn::TransformerBlock>(block);
}

Tensors prepare(const Tensors& inputs, nn::ForwardContext& context) {
  const PackedPairs pairs = PackedPairs::from(inputs);
  context.source_sequences = {pairs.source_offsets};
  context.sequences = {pairs.target_offsets};
  context.labels = nn::TokenLabels{.ids = pairs.labels, .smoothing = pairs.label_smoothing};
  return {pairs.source, pairs.target};
}

}  // namespace

/// The blocks pass two tensors on, the source and the target. Each starts as ids, and becomes a matrix when it is
/// embedded. During generation, the source is undefined after the first step.
std::unique_ptr<Model> build_network(const TransformerOptions& options, const Model::Context& context) {
  const int64_t tokens = PairSchema::from(context.schema).vocabulary->size();
  const auto embedding = std::make_shared<TokenEmbedding>(options, nn::Division::of(context.tensor, "", tokens));
  const Tensors table{embedding->weight().tensor()};
  auto model = std::make_unique<Model>();
  model->prepare = prepare;
  model->heads = {options.heads.value_or(1)};
  model->output_layer = "model.shared";

  model->add({"model.shared", embedding, [embedding](const Tensors& x, const nn::ForwardContext& forward) {
                const nn::SequenceLayout& source = forward.source_sequences;
                return Tensors{embedding->embed(x[0], source.positions(), "source", forward.with_sequences(source)),
                               x[1]};
              }});
  for (int64_t i = 0; i < options.layers; ++i) {
    const auto layer = make_layer(options, context.tensor, fmt::format("encoder.{}", i), /*is_decoder=*/false);
    model->add({fmt::format("model.encoder.layers.{}", i), layer,
                [layer](const Tensors& x, const nn::ForwardContext& forward) {
                  return Tensors{layer->forward(x[0], forward.with_sequences(forward.source_sequences)), x[1]};
                }});
  }

  model->first_decoder_block = model->all_blocks().end;
  const auto encoder_norm = std::make_shared<FinalNorm>(options);
  const auto start_decoder = [encoder_norm, embedding](const Tensors& x, const nn::ForwardContext& forward) {
    const at::Tensor positions =
        forward.cache != nullptr ? at::full_like(x[1], forward.cache->length()) : forward.sequences.positions();
    return Tensors{x[0].defined() ? encoder_norm->forward(x[0], forward) : x[0],
                   embedding->embed(x[1], positions, "target", forward)};
  };
  model->add({"model.encoder", encoder_norm, start_decoder, table});
  for (int64_t i = 0; i < options.decoder_layers; ++i) {
    const auto layer = make_layer(options, context.tensor, fmt::format("decoder.{}", i), /*is_decoder=*/true);
    model->add({fmt::format("model.decoder.layers.{}", i), layer,
                [layer](const Tensors& x, const nn::ForwardContext& forward) {
                  return Tensors{x[0], layer->forward(x[1], forward, x[0])};
                }});
  }

  const auto decoder_norm = std::make_shared<FinalNorm>(options);
  const auto head = [decoder_norm, embedding](const Tensors& x, const nn::ForwardContext& forward) {
    const nn::TokenSplit split(forward);
    const at::Tensor rows = split.gather_in_tensor_group(decoder_norm->forward(x[1], forward));
    return nn::lm_head(rows, split, *embedding, {}, forward);
  };
  model->add({"model.decoder", decoder_norm, head, table});
  return model;
}

}  // namespace stoker::transformer
