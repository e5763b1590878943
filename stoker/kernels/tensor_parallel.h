#pragma once

#include <ATen/ATen.h>

#include <string>

#include "stoker/base/range.h"
#include "stoker/comm/group.h"

/// The collectives of tensor parallelism, as in Megatron-LM. Between split layers, all ranks of the tensor group hold
/// the same activations and the same gradients. In a group of one, each function returns its input.
namespace stoker::kernels {

/// A dimension, such as features, heads or classes, that is divided among ranks. Each rank has a consecutive part.
struct Division {
  Group group;
  int64_t whole = 0;  ///< The size of the whole dimension.
  Range own;          ///< This rank's part.

  /// Divides `count` items of `size` features each as evenly as possible. If there are fewer items than ranks, it
  /// throws an `OptionError` for the option `key`.
  static Division of(const Group& group, const std::string& key, int64_t count, int64_t size = 1);
  /// Returns a dimension of `count` features that is not divided.
  static Division none(int64_t count) { return {{}, count, {0, count}}; }

  bool is_divided() const { return group.size() > 1; }

  /// Returns whether each of the `indices` into the whole dimension is in this rank's part.
  at::Tensor has(const at::Tensor& indices) const { return indices.ge(own.begin) & indices.lt(own.end); }
  /// Turns indices into the whole dimension into indices into this rank's part. The others are clamped to that part.
  at::Tensor place_of(const at::Tensor& indices) const { return (indices - own.begin).clamp(0, own.size() - 1); }
};

/// Returns `x` as the input of a split layer. The backward pass all-reduces its gradient.
at::Tensor copy_to_tensor_group(const at::Tensor& x, const Group& group);

/// All-reduces the ranks' partial outputs. The backward pass hands the gradient on unchanged.
at::Tensor reduce_from_tensor_group(const at::Tensor& x, const Group& group);

/// Returns every rank's `x` [...] as [ranks, ...], without a gradient.
at::Tensor all_gather_stacked(const at::Tensor& x, const Group& group);

/// Returns all columns [T, whole] of a matrix of which each rank has its own columns [T, own].
at::Tensor gather_from_tensor_group(const at::Tensor& x, const Division& columns);

}  // namespace stoker::kernels
