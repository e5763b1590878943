#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/window.h"

namespace stoker::kernels::cpu {

struct FilterGradients {
  at::Tensor weight;
  at::Tensor bias;
};

/// For a convolution of stride 1 that ReLU and a 2×2 max-pool follow. `dy` is the pool's gradient, and `choices` has a
/// row from `TileKernels::correlate` for each tile. Both `x` and `dy` are channels-last.
FilterGradients gradients_through_pool(const at::Tensor& x, Window window, const at::Tensor& choices,
                                       const at::Tensor& dy);

}  // namespace stoker::kernels::cpu
