#pragma once

#include <ATen/ATen.h>

namespace stoker {

/// While this lives, backward passes on this thread add parameters' gradients straight into their `.grad`,
/// which saves a temporary and a pass over memory for each. Only for `backward()`: under it, `autograd::grad`
/// and tensor hooks would not see those gradients.
class InPlaceGradients {
 public:
  InPlaceGradients();
  InPlaceGradients(const InPlaceGradients&) = delete;
  InPlaceGradients& operator=(const InPlaceGradients&) = delete;
  ~InPlaceGradients();

 private:
  bool previous_;
};

/// Where a kernel's backward pass adds the gradient of one parameter.
class GradientSink {
 public:
  /// `parameter` may be undefined or frozen; then no gradient is wanted.
  explicit GradientSink(const at::Tensor& parameter);

  bool is_wanted() const { return buffer_.defined(); }
  /// To be added to. It has the parameter's shape and strides.
  const at::Tensor& buffer() const { return buffer_; }
  /// What to hand back to autograd: nothing, if the gradient is already where it belongs.
  at::Tensor result() const { return in_place_ ? at::Tensor() : buffer_; }

 private:
  at::Tensor buffer_;
  bool in_place_ = false;
};

}  // namespace stoker
