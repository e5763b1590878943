#pragma once

#include <torch/nn/module.h>

#include <functional>

#include "stoker/runtime/tensors.h"

namespace stoker::nn {

/// Returns `function(inputs)` with activation checkpointing, like `torch.utils.checkpoint`: only the inputs are kept,
/// and the backward pass calls the function again to get the rest.
///
/// The result and the gradients are unchanged. The second call has the first one's precision, random numbers and
/// buffers, and its changes to the buffers of `module`, such as a batch norm's statistics, are undone. `function` may
/// use any parameters. Other tensors that need a gradient must be among `inputs`, and the function must not change
/// those in place.
Tensors recompute(const torch::nn::Module& module, const std::function<Tensors(const Tensors&)>& function,
                  const Tensors& inputs);

}  // namespace stoker::nn
