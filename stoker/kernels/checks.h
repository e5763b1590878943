#pragma once

#include <string_view>

#include "stoker/kernels/ops.h"

/// The tuned kernels work on raw memory, so nothing of the wrong shape or type may reach them.
namespace stoker::kernels {

/// An undefined tensor passes.
void expect(std::string_view op, std::string_view name, const at::Tensor& tensor, at::IntArrayRef shape,
            const at::TensorOptions& options);

/// What the parameters that meet `x` must be like.
at::TensorOptions parameters_for(const at::Tensor& x);

/// Checks a norm's tail, and casts it as the policy wants. The gain and bias stay float32, if with rounded values.
void prepare_tail(std::string_view op, const at::Tensor& x, NormTail& tail);

}  // namespace stoker::kernels
