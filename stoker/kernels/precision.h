#pragma once

#include <ATen/ATen.h>

/// The casts of mixed precision. Each passes an undefined tensor through.
namespace stoker::kernels {

/// An activation in the policy's half type, if it has one.
at::Tensor lowered(const at::Tensor& x);

/// float32 for a half type; any other stays.
inline at::ScalarType full_type(const at::Tensor& x) { return at::promote_types(x.scalar_type(), at::kFloat); }
inline at::Tensor widened(const at::Tensor& x) { return x.defined() ? x.to(full_type(x)) : x; }

/// A parameter's values in the type of `x`, outside autograd. It costs nothing if the policy holds a copy.
at::Tensor rounded(const at::Tensor& parameter, const at::Tensor& x);
/// The same inside autograd: the gradient returns to the parameter's own type.
at::Tensor cast_parameter(const at::Tensor& parameter, const at::Tensor& x);

}  // namespace stoker::kernels
