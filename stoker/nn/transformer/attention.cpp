#include "stoker/nn/transformer/attention.h"

#include "stoker/kernels/precision.h"
#include "stoker/nn/transformer/kv_cache.h"
#include "stoker/nn/transformer/rotary.h"
#include "stoker/nn/transformer/static_kv_cache.h"

namespace stoker::nn {

MultiHeadAttention::MultiHeadAttention(Layer& owner, const TransformerDimensions& dimensions,
                                       const AttentionOptions& options)
    : options_(options), head_size_(options.head_size.value_or(dimensions.hidden / options.heads)) {
  // A rank has whole groups of heads: some key heads, and all the query heads that they serve.
  const int64_t groups = options.kv_heads.value_or(options.heads);
  const char* key = options.kv_heads ? "kv_heads" : "heads";
  features_ = Division::of(dimensions.tensor, key, groups, options.heads / groups * head_size_);
  key_features_ = Division::of(dimensions.tensor, key, groups, head_size_);

  const AttentionOptions::Names& names = options.names;
  query_ = owner.add<Linear>(names.query,
                             dimensions.input_projection(features_, options.qkv_bias, names.key.empty() ? 3 : 1));
  if (!names.key.empty()) {
    key_ = owner.add<Linear>(names.key, dimensions.input_projection(key_features_, options.qkv_bias));
    value_ = owner.add<Linear>(names.value, dimensions.input_projection(key_features_, options.qkv_bias));
    Linear::store_together({query_, key_, value_});
  }
  if (!names.query_norm.empty()) {
    query_norm_ = owner.add<RmsNorm>(names.query_norm, head_size_, options.norm_epsilon);
    key_norm_ = owner.add<RmsNorm>(names.key_norm, head_size_, options.norm_epsilon);
  }
  if (const auto& reach = options.relative_reach) {
    relative_positions_ = owner.add<Embedding>(names.relative_positions, 2 * *reach + 1, head_size_,
                                               dimensions.initializer(dimensions.hidden));
  }
  output_ = owner.add<Linear>(names.output, dimensions.output_projection(features_, options.output_bias));
}

at::Tensor MultiHeadAttention::project(const at::Tensor& x, const ForwardContext& context) const {
  at::Tensor qkv = key_ ? Linear::fused(x, {query_, key_, value_}, context) : query_->forward(x, context);
  const int64_t queries = features_.own.size();
  const int64_t keys = key_features_.own.size();
  if (query_norm_) {
    const auto normalized = [&](const RmsNorm& norm, const at::Tensor& heads) {
      return norm.forward(heads.reshape({-1, head_size_}), features_.group).view_as(heads);
    };
    const Tensors parts = qkv.split_with_sizes({queries, keys, keys}, 1);
    qkv = at::cat({normalized(*query_norm_, parts[0]), normalized(*key_norm_, parts[1]), parts[2]}, 1);
  }
  return context.rotary ? kernels::rotate(qkv, context.rotary->next_to(qkv), (queries + keys) / head_size_) : qkv;
}

at::Tensor MultiHeadAttention::self_attention(const at::Tensor& x, const ForwardContext& context,
                                              const at::Tensor& rows) const {
  if (options_.causal && context.cache != nullptr) return output_->forward(attend_to_cache(x, context), context);
  at::Tensor qkv = project(x, context);
  const kernels::Attention attention = settings(context, options_.causal);
  if (StaticKvCache* cache = context.static_cache) {
    const int64_t queries = features_.own.size();
    const kernels::CachedKeys cached = cache->append(this, qkv.slice(1, queries));
    if (cache->has_past())
      return output_->forward(kernels::cached_attention(qkv.slice(1, 0, queries), cached, attention), context);
  }

  // Attention itself works on whole sequences, so shared rows are repeated for it.
  at::Tensor tokens = rows;
  if (const auto& shared = context.shared_rows) {
    qkv = kernels::embedding(qkv, shared->row_of_token);
    tokens = rows.defined() ? shared->token_of_row.take(rows) : shared->token_of_row;
  }
  const at::Tensor relative =
      relative_positions_
          ? kernels::copy_to_tensor_group(kernels::to_fp32(relative_positions_->weight().tensor()), features_.group)
          : at::Tensor();
  const at::Tensor attended = kernels::self_attention(qkv, relative, attention);
  return output_->forward(tokens.defined() ? kernels::embedding(attended, tokens) : attended, context, rows);
}

at::Tensor MultiHeadAttention::cross_attention(const at::Tensor& x, const at::Tensor& source,
                                               const ForwardContext& context) const {
  at::Tensor uncached;
  at::Tensor& keys_and_values = context.cache != nullptr ? context.cache->source(this) : uncached;
  if (!keys_and_values.defined())
    keys_and_values = Linear::fused(source, {key_, value_}, context.with_sequences(context.source_sequences));
  const at::Tensor attended = kernels::cross_attention(query_->forward(x, context), keys_and_values,
                                                       context.source_sequences, settings(context, /*causal=*/false));
  return output_->forward(attended, context);
}

kernels::Attention MultiHeadAttention::settings(const ForwardContext& context, bool causal) const {
  return {context.sequences,
          features_.own.size() / head_size_,
          options_.dropout.mask(*output_, context).from_head(features_.own.begin / head_size_),
          causal,
          options_.kv_heads ? std::optional(key_features_.own.size() / head_size_) : std::nullopt,
          options_.window};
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
