#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "stoker/runtime/tensors.h"

namespace stoker::kernels::cpu {

/// One call of an operation that has its own backward pass. Its members carry what is not a tensor from one
/// pass to the other.
class Op : public torch::CustomClassHolder {
 public:
  /// Runs outside autograd. Tensors that `backward` needs go into `saved`, which is freed once it has run.
  virtual at::Tensor forward(const Tensors& inputs, Tensors& saved) = 0;
  /// One gradient for each input; undefined where there is none.
  virtual Tensors backward(const at::Tensor& gradient, const Tensors& saved) = 0;

  /// Whether a backward pass may ask for this input's gradient.
  bool wants_gradient(size_t input) const { return input < wanted_.size() && wanted_[input]; }

 private:
  friend at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs);

  std::vector<bool> wanted_;
};

/// Runs `op` and enters it into the autograd graph. Inputs may be undefined.
at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs);

/// The element at `offset`, or null for an undefined tensor.
inline float* floats(const at::Tensor& tensor, int64_t offset = 0) {
  return tensor.defined() ? static_cast<float*>(tensor.data_ptr()) + offset : nullptr;
}

inline at::Tensor contiguous(const at::Tensor& tensor) { return tensor.defined() ? tensor.contiguous() : tensor; }

inline at::Tensor channels_last(const at::Tensor& images) {
  return images.defined() ? images.contiguous(at::MemoryFormat::ChannelsLast) : images;
}

inline at::Tensor empty_images(at::IntArrayRef shape, at::ScalarType type = at::kFloat) {
  return at::empty(shape, type, at::MemoryFormat::ChannelsLast);
}

}  // namespace stoker::kernels::cpu
