#include "stoker/parallel/running_statistics.h"

namespace stoker {

RunningStatistics::RunningStatistics(const Tensors& statistics) : flat_(at::empty({0})) {
  if (statistics.empty()) return;
  flat_ = at::cat(statistics);
  int64_t offset = 0;
  for (const at::Tensor& buffer : statistics) {
    buffer.set_data(flat_.narrow(0, offset, buffer.numel()));
    offset += buffer.numel();
  }
}

std::unique_ptr<Work> RunningStatistics::average(const Group& group, double share) const {
  return group.all_reduce(share == 1 ? flat_ : flat_.mul_(share));
}

}  // namespace stoker
