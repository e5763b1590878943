#pragma once

#include "stoker/kernels/update_rules.h"
#include "stoker/runtime/tensors.h"

/// The arithmetic of optimizers, which equals PyTorch's. Each function takes lists of tensors, which a GPU updates in
/// one operation. The lists are not empty and are equally long. The tensors at one position are flat and contiguous,
/// have the same size and type, and change in place.
namespace stoker::kernels {

/// Applies one step of SGD to `values`. `velocity` is empty if there is no momentum.
void sgd_update(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule);

/// The tensors of one step of Adam.
struct AdamTensors {
  Tensors values;
  Tensors gradients;
  Tensors mean;         ///< The moving average of the gradients.
  Tensors square_mean;  ///< The moving average of their squares.
};

/// Applies one step of Adam or AdamW to the values, and updates the two moments.
void adam_update(const AdamTensors& tensors, const AdamRule& rule);

/// Updates the moments as `adam_update` does, but leaves the values unchanged. It writes into `directions` what Adam
/// would subtract at a learning rate of 1.
void adam_direction(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions);

/// Returns the sum of the squares of each of N tensors, as float64 [N] on their device.
at::Tensor sums_of_squares(const Tensors& tensors);

}  // namespace stoker::kernels
