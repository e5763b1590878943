#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/update_rules.h"

/// The arithmetic of optimizers, which equals PyTorch's. The tensors of a call are flat and contiguous, have the same
/// size and type, and change in place.
namespace stoker::kernels {

/// Applies one step of SGD to `values`. `velocity` is undefined if there is no momentum.
void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity, const SgdRule& rule);

/// Applies one step of Adam or AdamW to `values`, and updates the moments `mean` and `square_mean`.
void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule);

/// Updates the moments as `adam_update` does, but leaves `values` unchanged. It writes into `direction` what Adam would
/// subtract at a learning rate of 1.
void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction);

/// Returns the sum of the squares of `x`, as a float64 scalar on its device.
at::Tensor sum_of_squares(const at::Tensor& x);

}  // namespace stoker::kernels
