#pragma once

#include <ATen/ATen.h>

/// Tensors as the tuned kernels want them.
namespace stoker::kernels::cpu {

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
