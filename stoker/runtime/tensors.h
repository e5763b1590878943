#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "stoker/base/range.h"

namespace stoker {

using Tensors = std::vector<at::Tensor>;
using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;
/// A state dict whose tensors are loaded on demand: each name maps to a function that reads the tensor.
using LazyStateDict = std::map<std::string, std::function<at::Tensor()>>;

/// Returns a view of `range` within a flat tensor. An undefined tensor is returned unchanged.
inline at::Tensor slice(const at::Tensor& flat, Range range) {
  return flat.defined() ? flat.narrow(0, range.begin, range.size()) : flat;
}

/// Returns the tensor on `device`. A copy from the host to a GPU goes through pinned memory, so the host does not wait.
inline at::Tensor upload(const at::Tensor& tensor, at::Device device) {
  if (!tensor.is_cpu() || device.is_cpu() || device.is_meta()) return tensor.to(device);
  const at::Tensor dense = tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
  return dense.pin_memory().to(device, /*non_blocking=*/true);
}

/// Returns the tensor on the device of `options`. A floating-point tensor is also cast to the type of `options`.
inline at::Tensor move_to(const at::Tensor& tensor, const at::TensorOptions& options) {
  return upload(tensor.is_floating_point() ? tensor.to(options.dtype()) : tensor, options.device());
}

/// Returns the elements of a tensor on any device, in row-major order.
inline std::vector<double> to_doubles(const at::Tensor& tensor) {
  const at::Tensor values = tensor.to(at::kCPU, at::kDouble).contiguous();
  return {values.data_ptr<double>(), values.data_ptr<double>() + values.numel()};
}

/// Updates a running mean in place: `mean += share * (value - mean)`. Where an element is infinite, as in an attention
/// mask, `value` is copied instead, because interpolating would give NaN.
inline void update_running_mean(const at::Tensor& mean, const at::Tensor& value, double share) {
  mean.copy_(at::where(mean.isinf() | value.isinf(), value, mean.lerp(value, share)));
}

}  // namespace stoker
