#include "stoker/kernels/updates.h"

#include "stoker/kernels/dispatch.h"

namespace stoker::kernels {

void sgd_update(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule) {
  kernels_for(values.at(0).options()).sgd_update(values, gradients, velocity, rule);
}

void adam_update(const AdamTensors& tensors, const AdamRule& rule) {
  kernels_for(tensors.values.at(0).options()).adam_update(tensors, rule);
}

void adam_direction(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions) {
  kernels_for(tensors.values.at(0).options()).adam_direction(tensors, rule, directions);
}

at::Tensor sums_of_squares(const Tensors& tensors) {
  return kernels_for(tensors.at(0).options()).sums_of_squares(tensors);
}

}  // namespace stoker::kernels
