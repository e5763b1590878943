#include "stoker/runtime/gradients.h"

#include <utility>

namespace stoker {
namespace {

thread_local bool in_place_allowed = false;

}  // namespace

InPlaceGradients::InPlaceGradients() : previous_(std::exchange(in_place_allowed, true)) {}

InPlaceGradients::~InPlaceGradients() { in_place_allowed = previous_; }

GradientSink::GradientSink(const at::Tensor& parameter) {
  if (!parameter.defined() || !parameter.requires_grad()) return;
  in_place_ = in_place_allowed && parameter.is_leaf() && parameter.grad().defined() &&
              parameter.grad().strides() == parameter.strides();
  buffer_ = in_place_ ? parameter.grad() : at::zeros_like(parameter);
}

}  // namespace stoker
