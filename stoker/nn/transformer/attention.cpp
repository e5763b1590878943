#include "stoker/nn/transformer/attention.h"

#include "stoker/kernels/precision.h"
#include "stoker/nn/transformer/kv_cache.h"
#include "stoker/nn/transformer/rotary.h"
#include "stoker/nn/transformer/static_kv_cache.h"
#include "stoker/runtime/threads.h"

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
  if (!query_norm_) return qkv;
  const auto normalized = [&](const RmsNorm& norm, const at::Tensor& heads) {
    return norm.forward(heads.reshape({heads.numel() / head_size_, head_size_}), features_.group).view_as(heads);
  };
  const int64_t keys = key_features_.own.size();
  const Tensors parts = qkv.split_with_sizes({features_.own.size(), keys, keys}, 1);
  return at::cat({normalized(*query_norm_, parts[0]), normalized(*key_norm_, parts[1]), parts[2]}, 1);
}

at::Tensor MultiHeadAttention::self_attention(const at::Tensor& x, const ForwardContext& context,
                                              const at::Tensor& rows) const {
  if (options_.causal && context.cache != nullptr) return output_->forward(attend_to_cache(x, context), context);
  const TokenSplit split(context);
  const at::Tensor qkv = kernels::rows_to_columns(project(x, context), transposition(split, Columns::kAll));
  const at::Tensor relative =
      relative_positions_
          ? kernels::copy_to_tensor_group(kernels::to_fp32(relative_positions_->weight().tensor()), features_.group)
          : at::Tensor();

  // The ranks may have different numbers of parts, so no collective may run in this loop.
  const std::vector<Heads> own = heads_of(split.sequence().rank(), split.sequence().size());
  Tensors outputs;
  for (int64_t first = 0; const Heads& heads : own) {
    const int64_t width = (heads.queries.size() + 2 * heads.keys.size()) * head_size_;
    const at::Tensor part = own.size() == 1 ? qkv : qkv.narrow(1, first, width).contiguous();
    outputs.push_back(attend(part, relative, heads, context, rows));
    first += width;
  }
  const at::Tensor attended = kernels::columns_to_rows(own.size() == 1 ? outputs.front() : at::cat(outputs, 1),
                                                       transposition(TokenSplit(context, rows), Columns::kQueries));
  return output_->forward(attended, context, rows);
}

at::Tensor MultiHeadAttention::attend(at::Tensor qkv, const at::Tensor& relative, const Heads& heads,
                                      const ForwardContext& context, const at::Tensor& rows) const {
  if (context.rotary)
    qkv = kernels::rotate(qkv, context.rotary->next_to(qkv), heads.queries.size() + heads.keys.size());
  const kernels::Attention attention = settings(context, heads, options_.causal);
  if (StaticKvCache* cache = context.static_cache) {
    const int64_t queries = features_.own.size();
    const kernels::CachedKeys cached = cache->append(this, qkv.slice(1, queries));
    if (cache->has_past()) return kernels::cached_attention(qkv.slice(1, 0, queries), cached, attention);
  }

  // Attention itself works on whole sequences, so shared rows are repeated for it.
  at::Tensor tokens = rows;
  if (const auto& shared = context.shared_rows) {
    qkv = kernels::embedding(qkv, shared->row_of_token);
    tokens = rows.defined() ? shared->token_of_row.take(rows) : shared->token_of_row;
  }
  const at::Tensor attended = kernels::self_attention(qkv, relative, attention);
  return tokens.defined() ? kernels::embedding(attended, tokens) : attended;
}

at::Tensor MultiHeadAttention::cross_attention(const at::Tensor& x, const at::Tensor& source,
                                               const ForwardContext& context) const {
  at::Tensor uncached;
  at::Tensor& keys_and_values = context.cache != nullptr ? context.cache->source(this) : uncached;
  if (!keys_and_values.defined()) {
    const ForwardContext of_source = context.with_sequences(context.source_sequences);
    keys_and_values = kernels::rows_to_columns(Linear::fused(source, {key_, value_}, of_source),
                                               transposition(TokenSplit(of_source), Columns::kKeysAndValues));
  }
  const TokenSplit split(context);
  const kernels::Transposition queries = transposition(split, Columns::kQueries);
  const Heads heads = heads_of(split.sequence().rank(), split.sequence().size()).front();
  const at::Tensor attended =
      kernels::cross_attention(kernels::rows_to_columns(query_->forward(x, context), queries), keys_and_values,
                               context.source_sequences, settings(context, heads, /*causal=*/false));
  return output_->forward(kernels::columns_to_rows(attended, queries), context);
}

std::vector<MultiHeadAttention::Heads> MultiHeadAttention::heads_of(int64_t rank, int64_t ranks) const {
  const int64_t group = features_.own.size() / key_features_.own.size();
  const Range own = Range{0, features_.own.size() / head_size_}.part(rank, ranks);
  const int64_t first_whole = std::min(own.end, ceil_div(own.begin, group) * group);
  const int64_t end_of_whole = std::max(first_whole, own.end / group * group);
  std::vector<Heads> parts;
  for (const Range queries : {Range{own.begin, first_whole}, {first_whole, end_of_whole}, {end_of_whole, own.end}}) {
    if (!queries.empty()) parts.push_back({queries, {queries.begin / group, ceil_div(queries.end, group)}});
  }
  return parts;
}

kernels::Transposition MultiHeadAttention::transposition(const TokenSplit& split, Columns columns) const {
  const int64_t queries = columns == Columns::kKeysAndValues ? 0 : features_.own.size();
  const int64_t keys = columns == Columns::kQueries ? 0 : key_features_.own.size();
  kernels::Transposition result{split.sequence(), split.count(), queries + 2 * keys};
  const auto columns_of = [&](Range heads) { return Range{heads.begin * head_size_, heads.end * head_size_}; };
  for (int64_t rank = 0; rank < split.sequence().size(); ++rank) {
    std::vector<Range>& own = result.columns.emplace_back();
    for (const Heads& heads : heads_of(rank, split.sequence().size())) {
      if (queries > 0) own.push_back(columns_of(heads.queries));
      if (keys > 0)
        own.insert(own.end(),
                   {columns_of(heads.keys).shifted(queries), columns_of(heads.keys).shifted(queries + keys)});
    }
  }
  return result;
}

kernels::Attention MultiHeadAttention::settings(const ForwardContext& context, const Heads& heads, bool causal) const {
  return {context.sequences,
          heads.queries.size(),
          options_.dropout.mask(*output_, context).from_head(features_.own.begin / head_size_ + heads.queries.begin),
          causal,
          options_.kv_heads ? std::optional(heads.keys.size()) : std::nullopt,
          options_.window};
}

/// Each hypothesis is a sequence of one query, which attends to all of that hypothesis's tokens.
at::Tensor MultiHeadAttention::attend_to_cache(const at::Tensor& x, const ForwardContext& context) const {
  TORCH_CHECK(!relative_positions_, "attention with relative positions cannot use a KV cache");
  const at::Tensor& past = context.cache->append(this, Linear::fused(x, {key_, value_}));
  const ForwardContext one_query_each = context.with_sequences(SequenceLayout::uniform(x.size(0), 1));
  return kernels::cross_attention(query_->forward(x), past.flatten(0, 1),
                                  SequenceLayout::uniform(x.size(0), past.size(1)),
                                  settings(one_query_each, heads_of(0, 1).front(), /*causal=*/false));
}

}  // namespace stoker::nn
