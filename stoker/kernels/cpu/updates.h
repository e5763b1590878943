#pragma once

#include "stoker/kernels/updates.h"

/// The tuned CPU kernels for the operations in `kernels/updates.h`, which documents them.
namespace stoker::kernels::cpu {

void sgd_update(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule);
void adam_update(const AdamTensors& tensors, const AdamRule& rule);
void adam_direction(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions);
at::Tensor sums_of_squares(const Tensors& tensors);

}  // namespace stoker::kernels::cpu
