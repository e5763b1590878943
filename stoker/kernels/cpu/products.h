#pragma once

#include <ATen/ATen.h>

/// Multithreaded products of large matrices: `a` [M, K] times `b` [K, N] into `out` [M, N]. Each operand must have
/// stride 1 along one axis, and the rows of `out` must be contiguous. float32 uses Stoker's own kernels, and bfloat16
/// uses oneDNN's.
namespace stoker::kernels::cpu {

/// Computes `out = a · b + bias`. `bias` is [N], and may be undefined.
void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

/// Computes `out += a · b`.
void add_product(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b);

}  // namespace stoker::kernels::cpu
