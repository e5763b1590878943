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

/// Returns the tensor on the device of `options`. A floating-point tensor is also cast to the type of `options`.
inline at::Tensor move_to(const at::Tensor& tensor, const at::TensorOptions& options) {
  return tensor.to(tensor.is_floating_point() ? options : options.dtype(tensor.dtype()), /*non_blocking=*/true);
}

/// Updates a running mean in place: `mean += share * (value - mean)`. Where an element is infinite, as in an attention
/// mask, `value` is copied instead, because interpolating would give NaN.
inline void update_running_mean(const at::Tensor& mean, const at::Tensor& value, double share) {
  mean.copy_(at::where(mean.isinf() | value.isinf(), value, mean.lerp(value, share)));
}

}  // namespace stoker
