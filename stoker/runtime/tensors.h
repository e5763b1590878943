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
/// Tensors by name, each of which is read when it is asked for.
using TensorFeed = std::map<std::string, std::function<at::Tensor()>>;

/// A view of part of a flat tensor; undefined if that is.
inline at::Tensor slice(const at::Tensor& flat, Range range) {
  return flat.defined() ? flat.narrow(0, range.begin, range.size()) : flat;
}

/// On the device of `options` and, if it holds floating-point numbers, in its type.
inline at::Tensor move_to(const at::Tensor& tensor, const at::TensorOptions& options) {
  return tensor.to(tensor.is_floating_point() ? options : options.dtype(tensor.dtype()), /*non_blocking=*/true);
}

/// Moves `mean` by `share` of the way to `value`. An infinite element, as in an attention mask, is copied instead,
/// because interpolating would make it NaN.
inline void move_mean(const at::Tensor& mean, const at::Tensor& value, double share) {
  mean.copy_(at::where(mean.isinf() | value.isinf(), value, mean.lerp(value, share)));
}

}  // namespace stoker
