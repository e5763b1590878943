#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/ops.h"
#include "stoker/kernels/sequence_layout.h"
#include "stoker/kernels/tensor_parallel.h"

/// The operations of a transformer. Sequences are packed without padding into a matrix [T, H], with a row for each
/// token; see `SequenceLayout`.
namespace stoker::kernels {

/// A dropout mask. It is a function of `keys` alone, and is the same on every device; see `RowMask`. Only flash
/// attention draws a mask of its own, from a seed that is made of the keys.
struct Dropout {
  double rate = 0;
  at::Tensor keys;  ///< int64 [T] on the CPU, with 32 random bits for each row. It is not needed if the rate is 0.

  /// Returns the dropout for a rank whose first attention head is head number `first` of the whole layer.
  Dropout from_head(int64_t first) const;
};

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
};

/// Lets each token attend to the tokens of its own sequence, and returns [T, H]. `qkv` [T, 3H] has the queries, keys
/// and values side by side. `relative` is undefined, or a table [2k + 1, H / heads] of relative positions, whose row
/// clip(j - i, -k, k) + k is added to key j and value j for query i.
at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention);

/// Lets the `queries` [T, H] of each sequence attend to the same sequence of `keys_and_values` [S, 2H], and returns
/// [T, H]. A sequence may have no queries.
at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention);

/// Computes the cross-entropy of the logits `x · weightᵀ + bias`, for `x` [T, H] and `labels` [T]. Each row's loss is
/// multiplied by its entry of `shares` [T]. If `classes` is divided among ranks, the projection has only this rank's
/// classes, and the ranks exchange a few numbers for each row instead of the logits. The result's `ranks` only
/// tell whether a prediction is correct, so any rank above 0 may be given as 1.
Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing = 0, const Division& classes = {});

}  // namespace stoker::kernels
