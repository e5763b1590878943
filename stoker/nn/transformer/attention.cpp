#include "stoker/nn/transformer/attention.h"

#include "stoker/nn/transformer/kv_cache.h"

namespace stoker::nn {

MultiHeadAttention::MultiHeadAttention(Layer& owner, const TransformerDimensions& dimensions,
                                       const AttentionOptions& options)
    : options_(options),
      head_size_(dimensions.hidden / options.heads),
      features_(Division::of(dimensions.tensor, "heads", options.heads, head_size_)) {
  const Division hidden = Division::none(dimensions.hidden);
  const Initializer initializer = dimensions.initializer(dimensions.hidden);
  const LinearOptions projection{hidden, features_, options.qkv_bias, initializer};
  query_ = owner.add<Linear>(options.names.query, projection);
  key_ = owner.add<Linear>(options.names.key, projection);
  value_ = owner.add<Linear>(options.names.value, projection);
  Linear::store_together({query_, key_, value_});
  if (const auto& reach = options.relative_reach)
    relative_positions_ =
        owner.add<Embedding>(options.names.relative_positions, 2 * *reach + 1, head_size_, initializer);
  output_ = owner.add<Linear>(options.names.output, LinearOptions{features_, hidden, /*bias=*/true, initializer});
}

at::Tensor MultiHeadAttention::self_attention(const at::Tensor& x, const ForwardContext& context,
                                              const at::Tensor& rows) const {
  if (options_.causal && context.cache != nullptr) return output_->forward(attend_to_cache(x, context));
  const at::Tensor qkv = Linear::fused(x, {query_, key_, value_});
  const at::Tensor relative =
      relative_positions_ ? kernels::copy_to_tensor_group(relative_positions_->weight().tensor(), features_.group)
                          : at::Tensor();
  const at::Tensor attended = kernels::self_attention(qkv, relative, settings(context, options_.causal));
  return output_->forward(rows.defined() ? kernels::embedding(attended, rows) : attended);
}

at::Tensor MultiHeadAttention::cross_attention(const at::Tensor& x, const at::Tensor& source,
                                               const ForwardContext& context) const {
  at::Tensor uncached;
  at::Tensor& keys_and_values = context.cache != nullptr ? context.cache->source(this) : uncached;
  if (!keys_and_values.defined()) keys_and_values = Linear::fused(source, {key_, value_});
  return output_->forward(kernels::cross_attention(query_->forward(x), keys_and_values, context.source_sequences,
                                                   settings(context, /*causal=*/false)));
}

kernels::Attention MultiHeadAttention::settings(const ForwardContext& context, bool causal) const {
  return {context.sequences, features_.own.size() / head_size_,
          options_.dropout.mask(*output_, context).from_head(features_.own.begin / head_size_), causal};
}

/// Each hypothesis is a sequence of one query, which attends to all of that hypothesis's tokens.
at::Tensor MultiHeadAttention::attend_to_cache(const at::Tensor& x, const ForwardContext& context) const {
  TORCH_CHECK(!relative_positions_, "attention with relative positions cannot use a KV cache");
  const at::Tensor& past = context.cache->append(this, Linear::fused(x, {key_, value_}));
  const ForwardContext one_query_each = context.with_sequences(SequenceLayout::uniform(x.size(0), 1));
  return kernels::cross_attention(query_->forward(x), past.flatten(0, 1),
                                  SequenceLayout::uniform(x.size(0), past.size(1)),
                                  settings(one_query_each, /*causal=*/false));
}

}  // namespace stoker::nn
