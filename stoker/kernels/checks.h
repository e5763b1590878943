#pragma once

#include <string_view>

#include "stoker/kernels/ops.h"

/// Checks of the kernels' arguments. The tuned kernels work on raw memory, so a tensor of the wrong shape or type must
/// never reach them.
namespace stoker::kernels {

/// Throws an error that names the operation and the argument, unless `tensor` has this shape, type and device or is
/// undefined.
void expect(std::string_view op, std::string_view name, const at::Tensor& tensor, at::IntArrayRef shape,
            const at::TensorOptions& options);

/// Checks that `weight` has this shape, and the type that its storage format has next to the activation `x`.
void expect_weight(std::string_view op, const Weight& weight, at::IntArrayRef shape, const at::Tensor& x);

/// Returns the type and device that parameters must have to be used with the activation `x`.
at::TensorOptions parameters_for(const at::Tensor& x);

/// Checks the epilogue of a norm over dimension 1 of `x`, and casts it as the policy asks. The gain and the bias stay
/// float32, but have rounded values unless `Policy::fp32_norms` is set.
void prepare_epilogue(std::string_view op, const at::Tensor& x, NormEpilogue& epilogue);

}  // namespace stoker::kernels
