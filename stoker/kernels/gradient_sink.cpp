#include "stoker/kernels/gradient_sink.h"

#include "stoker/kernels/policy.h"
#include "stoker/kernels/weight.h"

namespace stoker::kernels {

GradientSink::GradientSink(const at::Tensor& parameter) {
  if (!parameter.defined() || !parameter.requires_grad()) return;
  in_place_ = Scoped<Policy>::current().fuses_gradient_accumulation && parameter.is_leaf() &&
              parameter.grad().defined() &&
              (is_placeholder(parameter) || parameter.grad().strides() == parameter.strides());
  buffer_ = in_place_ ? parameter.grad() : at::zeros_like(parameter);
}

}  // namespace stoker::kernels
