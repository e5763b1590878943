#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/update_rules.h"

/// The tuned CPU kernels for the operations in `kernels/updates.h`, which documents them.
namespace stoker::kernels::cpu {

void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity, const SgdRule& rule);
void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule);
void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction);
at::Tensor sum_of_squares(const at::Tensor& x);

}  // namespace stoker::kernels::cpu
