#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/weight.h"

/// The casts of mixed precision. Each one returns an undefined tensor unchanged.
namespace stoker::kernels {

/// Casts an activation to the policy's half-precision type, if the policy has one.
at::Tensor to_half(const at::Tensor& x);

/// Returns float32 if `x` has a half-precision type, and the type of `x` otherwise.
inline at::ScalarType full_type(const at::Tensor& x) { return at::promote_types(x.scalar_type(), at::kFloat); }
/// Casts a half-precision tensor to float32. A float64 tensor stays as it is.
inline at::Tensor to_fp32(const at::Tensor& x) { return x.defined() ? x.to(full_type(x)) : x; }

/// Casts a parameter to the type of `x` inside autograd, so that its gradient comes back in the parameter's own type.
at::Tensor cast_parameter(const Weight& parameter, const at::Tensor& x);
/// Returns the same values in `full_type(x)`, so that the parameter's gradient is not rounded on its way back.
at::Tensor round_parameter(const Weight& parameter, const at::Tensor& x);

}  // namespace stoker::kernels
