#pragma once

#include "stoker/comm/group.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Keeps the running statistics of batch norms equal on all data ranks, so that a checkpoint has one version of them
/// and an evaluation does not depend on which rank scores a sample.
class RunningStatistics {
 public:
  /// Makes the `statistics`, which are vectors, views of one buffer so that they are all-reduced together.
  explicit RunningStatistics(const Tensors& statistics);

  bool empty() const { return flat_.numel() == 0; }
  /// Whether `buffer` is one of the statistics.
  bool contains(const at::Tensor& buffer) const { return !empty() && buffer.is_alias_of(flat_); }

  /// Starts a weighted mean over the ranks, in which this rank has the weight `share`.
  std::unique_ptr<Work> average(const Group& group, double share) const;

 private:
  at::Tensor flat_;
};

}  // namespace stoker
