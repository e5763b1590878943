#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/ops.h"
#include "stoker/kernels/sequence_layout.h"
#include "stoker/kernels/tensor_parallel.h"

/// The operations of a transformer. Sequences are packed without padding into a matrix [T, H], with a row for each
/// token; see `SequenceLayout`.
namespace stoker::kernels {

/// Zeroes elements of `x` [T, H], and scales the others by 1 / (1 - rate).
at::Tensor dropout(const at::Tensor& x, const Dropout& dropout);

/// Returns `table[rows]` [T, H], for a table [V, H] of embeddings or of activations. `rows` is int64 [T] on the CPU.
at::Tensor embedding(const Weight& table, const at::Tensor& rows);

/// Returns `norm(dropout(x) + residual) × weight + bias` over each row of `x` [T, H]. The epilogue has no activation.
at::Tensor layer_norm(const at::Tensor& x, NormEpilogue epilogue, double epsilon, const Dropout& dropout = {});

/// The settings of one attention call.
struct Attention {
  SequenceLayout queries;
  int64_t heads = 1;
  Dropout dropout;      ///< Applies to the probabilities, and has a key for each query.
  bool causal = false;  ///< Whether a query is kept from the keys that come later in its sequence.
  /// In grouped-query attention, the number of key and value heads. Each serves that many consecutive query heads.
  std::optional<int64_t> kv_heads;
  /// With a sliding window, the number of keys that a causal query sees, its own included.
  std::optional<int64_t> window;

  int64_t key_heads() const { return kv_heads.value_or(heads); }
  /// Returns the size of a head, given the queries, keys and values side by side.
  int64_t head_size(const at::Tensor& qkv) const { return qkv.size(1) / (heads + 2 * key_heads()); }
};

/// Lets each token attend to the tokens of its own sequence, and returns [T, H]. `qkv` has the queries [T, H], the keys
/// and the values side by side. `relative` is undefined, or a table [2k + 1, H / heads] of relative positions, whose
/// row clip(j - i, -k, k) + k is added to key j and value j for query i.
at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention);

/// Lets the `queries` [T, H] of each sequence attend to the same sequence of `keys_and_values` [S, 2H], and returns
/// [T, H]. A sequence may have no queries.
at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention);

/// The cross-entropy of each of T tokens. A token without a label has a loss of 0.
struct TokenLosses {
  at::Tensor losses;        ///< [T]
  at::Tensor ranks;         ///< int64 [T]. It is 0 where the label has the highest logit, and above 0 elsewhere.
  at::Tensor plain_losses;  ///< [T]. The loss without label smoothing, and without a gradient.
};

/// Computes the cross-entropy of the logits `x · weightᵀ + bias`, for `x` [T, H] and `labels` [T]. If `classes` is
/// divided among ranks, the projection has only this rank's classes, and the ranks exchange a few numbers for each row
/// instead of the logits.
TokenLosses projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                    double smoothing = 0, const Division& classes = {});

}  // namespace stoker::kernels
