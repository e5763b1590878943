#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/window.h"

namespace stoker::kernels::cpu {

struct FilterGradients {
  at::Tensor weight;
  at::Tensor bias;
};

/// Returns the weight and bias gradients of a stride-1 convolution that is followed by ReLU and a 2×2 max-pool. `x` is
/// the input and `dy` is the gradient of the pool's output; both are channels-last [N, C, H, W]. `choices` has one row
/// from `TileKernels::correlate` for each tile.
FilterGradients gradients_through_pool(const at::Tensor& x, Window window, const at::Tensor& choices,
                                       const at::Tensor& dy);

}  // namespace stoker::kernels::cpu
