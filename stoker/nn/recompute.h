#pragma once

#include <torch/nn/module.h>

#include <functional>

#include "stoker/runtime/tensors.h"

namespace stoker::nn {

/// `function(inputs)`, but the backward pass keeps only the inputs, and calls the function again for the rest.
///
/// The result and the gradients are the same. The second call sees the first one's precision and random numbers, and
/// whatever it does to the buffers of `module`, such as a batch norm's statistics, is undone. `function` may use any
/// parameters; other tensors that need a gradient must be among `inputs`, which it must not change.
Tensors recompute(const torch::nn::Module& module, const std::function<Tensors(const Tensors&)>& function,
                  const Tensors& inputs);

}  // namespace stoker::nn
