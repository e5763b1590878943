#pragma once

#include <ATen/ATen.h>

/// Products of large matrices, on all threads. Each matrix has a unit stride along one axis, and `out` along its rows.
/// Those in float32 are our own, and those in bfloat16 oneDNN's.
namespace stoker::kernels::cpu {

/// `out = a · b + bias`. The bias may be undefined.
void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

/// `out += a · b`.
void add_product(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b);

}  // namespace stoker::kernels::cpu
