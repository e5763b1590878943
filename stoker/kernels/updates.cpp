#include "stoker/kernels/updates.h"

#include "stoker/kernels/dispatch.h"

namespace stoker::kernels {

void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity,
                const SgdRule& rule) {
  kernels_for(values).sgd_update(values, gradients, velocity, rule);
}

void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule) {
  kernels_for(values).adam_update(values, gradients, mean, square_mean, rule);
}

void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction) {
  kernels_for(values).adam_direction(values, gradients, mean, square_mean, rule, direction);
}

at::Tensor sum_of_squares(const at::Tensor& x) { return kernels_for(x).sum_of_squares(x); }

}  // namespace stoker::kernels
