#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/weight.h"

/// Multithreaded products of large matrices: `a` [M, K] times `b` [K, N] into `out` [M, N]. Each operand must have
/// stride 1 along one axis, and the rows of `out` must be contiguous. float32 uses Stoker's own kernels, and bfloat16
/// uses oneDNN's. Next to a float32 `a`, `b` may also be bfloat16 or int8, and is converted while it is packed.
/// Under `Policy::int16`, the products of a float32 `a` are computed in 16-bit integers.
namespace stoker::kernels::cpu {

/// Computes `out = a · b + bias`. `bias` is [N], and may be undefined.
void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

/// Computes `out += a · b`.
void add_product(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b);

/// Computes `out = x · weightᵀ + bias`, for a weight [N, K] in any storage format.
void project(const at::Tensor& out, const at::Tensor& x, const Weight& weight, const at::Tensor& bias);

/// Computes the gradient of that `x`, which is `dy · weight`, and writes or `adds` it to `out`.
void project_back(const at::Tensor& out, const at::Tensor& dy, const Weight& weight, bool adds);

}  // namespace stoker::kernels::cpu
