#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/update_rules.h"

/// Optimizer arithmetic, equal to PyTorch's. All tensors are flat, contiguous and alike, and change in place.
namespace stoker::kernels {

/// `velocity` is undefined if there is no momentum.
void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity, const SgdRule& rule);

void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule);

/// Moves the moments as `adam_update` does, but leaves the values, and writes what it would subtract at a rate of 1.
void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction);

/// A float64 scalar on the input's device.
at::Tensor sum_of_squares(const at::Tensor& x);

}  // namespace stoker::kernels
