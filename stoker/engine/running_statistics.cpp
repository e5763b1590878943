#include "stoker/engine/running_statistics.h"

namespace stoker {

RunningStatistics::RunningStatistics(const NamedTensors& buffers) : flat_(at::empty({0})) {
  Tensors statistics;
  for (const auto& [name, buffer] : buffers) {
    if (is_statistic(name, buffer)) statistics.push_back(buffer);
  }
  if (statistics.empty()) return;
  flat_ = at::cat(statistics);
  int64_t offset = 0;
  for (const at::Tensor& buffer : statistics) {
    buffer.set_data(flat_.narrow(0, offset, buffer.numel()));
    offset += buffer.numel();
  }
}

bool RunningStatistics::is_statistic(const std::string& name, const at::Tensor& buffer) {
  return buffer.dim() == 1 && (name.ends_with("running_mean") || name.ends_with("running_var"));
}

std::unique_ptr<Work> RunningStatistics::average(const Group& group, double share) const {
  return group.all_reduce(share == 1 ? flat_ : flat_.mul_(share));
}

}  // namespace stoker
