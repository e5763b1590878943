#pragma once

#include "stoker/comm/group.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Keeps batch norms' running statistics the same on all ranks, so that a checkpoint has one version of them and
/// an evaluation does not depend on who scores a sample. They become views of one buffer, and travel together.
class RunningStatistics {
 public:
  /// Takes the buffers named `running_mean` and `running_var`, of our layers and of LibTorch's alike.
  explicit RunningStatistics(const NamedTensors& buffers);

  /// Whether a buffer is a batch norm's running mean or variance.
  static bool is_statistic(const std::string& name, const at::Tensor& buffer);

  bool empty() const { return flat_.numel() == 0; }

  /// Starts their mean over the ranks, in which this one weighs `share`.
  std::unique_ptr<Work> average(const Group& group, double share) const;

 private:
  at::Tensor flat_;
};

}  // namespace stoker
