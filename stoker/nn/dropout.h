#pragma once

#include <torch/nn/module.h>

#include <string>

#include "stoker/kernels/sequence_ops.h"
#include "stoker/nn/forward_context.h"

namespace stoker::nn {

/// A place in a model where dropout is applied. Its mask is a function of the seed, the step, the site's name, the
/// sample's index in the global batch and the token's position. So the mask is the same however the batch is divided.
///
/// Both functions work on the T rows of `context.sequences`, or if `rows` is defined, on only those rows. They do
/// nothing unless `owner` is in training mode.
struct DropoutSite {
  std::string name;  ///< It must be unique in the model.
  double rate = 0;

  /// Returns the mask for a kernel that applies dropout to the elements of each row.
  kernels::Dropout mask(const torch::nn::Module& owner, const ForwardContext& context,
                        const at::Tensor& rows = {}) const;

  /// Applies stochastic depth to `x` [T, H]: zeroes all rows of a sequence with the probability `rate`, and scales the
  /// other sequences by 1 / (1 - rate).
  at::Tensor drop_sequences(const at::Tensor& x, const torch::nn::Module& owner, const ForwardContext& context,
                            const at::Tensor& rows = {}) const;
};

}  // namespace stoker::nn
