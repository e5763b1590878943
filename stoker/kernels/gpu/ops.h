#pragma once

#include "stoker/kernels/dispatch.h"

/// The tuned GPU kernels. Each `add_` function fills in its part of the table.
namespace stoker::kernels::gpu {

void add_linear_kernel(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_row_norm_kernels(KernelTable& table);
void add_image_norm_kernels(KernelTable& table);
void add_attention_kernels(KernelTable& table);
void add_optimizer_kernels(KernelTable& table);

/// An `aten::DropFunction` that is one kernel, and keeps no mask.
at::Tensor drop(const at::Tensor& x, double rate, const at::Tensor& keys);

/// Adds `a` [M, K] times `b` [K, N] to `sum` [M, N], which may be float32 while the factors are in half precision.
/// The product is not rounded to their type. `addmm` could add it too, but older LibTorch versions refuse these types.
inline void add_product(const at::Tensor& sum, const at::Tensor& a, const at::Tensor& b) {
  sum.dtype() == a.dtype() ? sum.addmm_(a, b) : sum.add_(at::mm(a, b, sum.scalar_type()));
}

/// Computes `projected_cross_entropy` for a few rows at a time, so that at most about `most_logits` exist at once.
TokenLosses chunked_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                  double smoothing, const Division& classes, int64_t most_logits);

}  // namespace stoker::kernels::gpu
