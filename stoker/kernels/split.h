#pragma once

#include <ATen/ATen.h>

#include <string>

#include "stoker/base/range.h"
#include "stoker/comm/group.h"

/// For layers that are split over a group of ranks. Between such layers all ranks hold the same values, and in the
/// backward pass the same, whole gradients. In a group of one, each function returns its input. All are collective.
namespace stoker::kernels {

/// Features, heads or classes that ranks have divided among them, each taking a consecutive part.
struct Division {
  Group group;
  int64_t whole = 0;
  Range own;

  /// Divides `count` things of `size` features each, as evenly as can be. Too few are an `OptionError` for `key`.
  static Division of(const Group& group, const std::string& key, int64_t count, int64_t size = 1);
  static Division none(int64_t count) { return {{}, count, {0, count}}; }

  bool is_divided() const { return group.size() > 1; }
  /// For indices into the whole: which are this rank's, and their places in its part. The others get a valid one too.
  at::Tensor has(const at::Tensor& indices) const { return indices.ge(own.begin) & indices.lt(own.end); }
  at::Tensor place_of(const at::Tensor& indices) const { return (indices - own.begin).clamp(0, own.size() - 1); }
};

/// `x`, on its way into a part of a layer. The ranks' gradients for it are added up.
at::Tensor fan_out(const at::Tensor& x, const Group& group);
/// The sum of the ranks' partial results.
at::Tensor fan_in(const at::Tensor& x, const Group& group);

/// The ranks' values, stacked along a new first dimension, without a gradient.
at::Tensor stack_ranks(const at::Tensor& x, const Group& group);
/// All columns of a matrix of which each rank has its own.
at::Tensor join_columns(const at::Tensor& x, const Division& columns);

}  // namespace stoker::kernels
