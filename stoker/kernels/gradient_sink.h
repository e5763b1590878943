#pragma once

#include <ATen/ATen.h>

namespace stoker::kernels {

/// The tensor to which a kernel's backward pass adds one parameter's gradient. It is the parameter's own `.grad` under
/// `Policy::fuses_gradient_accumulation`, and a new tensor of zeros otherwise.
class GradientSink {
 public:
  /// `parameter` may be undefined or frozen, and then no gradient is wanted.
  explicit GradientSink(const at::Tensor& parameter);

  bool is_wanted() const { return buffer_.defined(); }
  /// Returns the tensor to add to, which has the parameter's shape and strides.
  const at::Tensor& buffer() const { return buffer_; }
  /// Returns the gradient for autograd. It is undefined if the gradient is already in `.grad`.
  at::Tensor result() const { return in_place_ ? at::Tensor() : buffer_; }

 private:
  at::Tensor buffer_;
  bool in_place_ = false;
};

}  // namespace stoker::kernels
