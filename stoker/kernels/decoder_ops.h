#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/sequence_ops.h"

/// The operations that decoder-only language models such as Llama need besides those in `sequence_ops.h`.
namespace stoker::kernels {

/// Returns `x / sqrt(mean(x²) + epsilon) × gain` over each row of `x` [T, H], as in Zhang and Sennrich (2019).
at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& gain, double epsilon);

/// Applies rotary position embeddings (Su et al., 2021) to the first `heads` heads in each row of `x` [T, W], and
/// leaves the other columns as they are. `angles` [T, size] has the cosines of a row's size / 2 angles, and then their
/// sines. As in transformers, angle i turns the features i and i + size / 2 of a head.
at::Tensor rotate(const at::Tensor& x, const at::Tensor& angles, int64_t heads);

/// Returns `silu(gates) × values` [T, F], for the two side by side as [T, 2F]. This is SwiGLU (Shazeer, 2020).
at::Tensor swiglu(const at::Tensor& gates_and_values);

/// The keys and values that B sequences have in one layer's KV cache.
struct CachedKeys {
  at::Tensor buffer;  ///< [S, 2 × key heads × size], with a token's keys and values side by side in each row.
  at::Tensor starts;  ///< int64 [B] on the CPU: the row of each sequence's first token.
  at::Tensor ends;    ///< int64 [B] on the CPU: the row after its last one.
};

/// Lets one query of each sequence, [B, H], attend to that sequence's cached keys, and returns [B, H]. Of `attention`,
/// it reads only the numbers of heads and the window. It has no backward pass.
at::Tensor cached_attention(const at::Tensor& queries, CachedKeys cached, const Attention& attention);

}  // namespace stoker::kernels
