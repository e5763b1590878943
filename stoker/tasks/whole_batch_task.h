#pragma once

#include "stoker/tasks/task.h"

namespace stoker {

/// A task in which a sample's loss depends on the other samples of the global batch. It implements this next to `Task`.
///
/// If the batch is divided into micro-batches or among ranks, the engine caches gradients as in Gao et al. (2021). A
/// first forward pass without gradients collects each sample's `features`, and `share` scores all of them together. The
/// usual passes follow, with the same dropout masks, and `Task::score` finds its samples' results in the batch.
class WholeBatchTask {
 public:
  /// The name under which a batch has its rows of `share`. If the batch lacks it, it is the whole global batch.
  static constexpr auto kShared = "whole_batch";

  virtual ~WholeBatchTask() = default;

  /// Returns [N, F] with what the other samples need to know of these.
  virtual at::Tensor features(const Tensors& outputs, const Batch& batch) const = 0;
  /// Returns a row for each sample, given the `features` of the whole global batch.
  virtual at::Tensor share(const at::Tensor& features) const = 0;
};

}  // namespace stoker
