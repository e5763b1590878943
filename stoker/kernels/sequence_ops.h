#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/ops.h"
#include "stoker/kernels/split.h"

/// The operations of a transformer. Sequences are packed without padding, as a matrix with a row for each token.
/// `offsets`, int64 [N + 1] and always on the CPU, says where each of N sequences starts, and where the last one ends.
namespace stoker::kernels {

/// Which elements to zero. On a CPU that follows from `keys` alone; see `RowMask`. A GPU uses LibTorch's generator.
struct Dropout {
  double rate = 0;
  at::Tensor keys;  ///< int64 on the CPU, with 32 bits for each row. Not needed if the rate is 0.

  /// For attention whose first head is to have the mask of head number `first`.
  Dropout from_head(int64_t first) const;
};

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout);

/// `table[rows]`, for a table of embeddings or of activations. `rows` is int64 on the CPU.
at::Tensor take_rows(const at::Tensor& table, const at::Tensor& rows);

/// `norm(dropout(x) + residual) · weight + bias` over each row. The tail has no activation.
at::Tensor layer_norm(const at::Tensor& x, NormTail tail, double epsilon, const Dropout& dropout = {});

struct Attention {
  at::Tensor offsets;
  int64_t heads = 1;
  Dropout dropout;      ///< Of the probabilities, with a key for each query.
  bool causal = false;  ///< A query sees no key that stands later in its sequence.
};

/// Each token attends to those of its own sequence. `qkv` is [T, 3·H], with queries, keys and values side by side.
/// `relative` may be undefined, or [2k + 1, H / heads]: row clip(j - i, -k, k) + k joins key and value j for query i.
at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention);

/// The queries [T, H] of each sequence, of which there may be none, attend to the same sequence of another packing.
/// `keys_and_values` is [S, 2·H].
at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const at::Tensor& key_offsets,
                           const Attention& attention);

/// The cross-entropy of `x · weightᵀ + bias`, with each row's loss times its entry in `shares`. If `classes` is
/// divided, the projection has only this rank's, and the ranks exchange a few numbers for each row instead of logits.
Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing = 0, const Division& classes = {});

}  // namespace stoker::kernels
