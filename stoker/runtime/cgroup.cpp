#include "stoker/runtime/cgroup.h"

#include <algorithm>
#include <fstream>

#include "stoker/base/files.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

/// Lowers `limit` to `value` if that is positive. "max" (no limit) and an absent file read as 0, and v1 writes -1.
template <class Number>
void tighten(std::optional<Number>& limit, Number value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

void read_group(const fs::path& folder, CgroupLimits& limits) {
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    int64_t bytes = 0;
    std::ifstream(folder / file) >> bytes;
    tighten(limits.memory_bytes, bytes);
  }
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (period > 0) tighten(limits.cores, quota / period);
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is "ID:CONTROLLERS:PATH". Version 2 names no controllers, and version 1 has a folder for each.
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    for (const std::string& controller : split(line.substr(first + 1, second - first - 1), ',')) {
      if (!controller.empty() && controller != "cpu" && controller != "memory") continue;
      for (fs::path group = line.substr(second + 1);; group = group.parent_path()) {
        read_group(root / "sys/fs/cgroup" / controller / group.relative_path(), limits);
        if (!group.has_relative_path()) break;
      }
    }
  }
  return limits;
}

}  // namespace stoker
