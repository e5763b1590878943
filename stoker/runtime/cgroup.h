#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace stoker {

/// What the control groups of a container or a Slurm job allow this process.
struct CgroupLimits {
  std::optional<double> cores;
  std::optional<int64_t> memory_bytes;  ///< Where the process is throttled or killed, whichever comes first.
};

/// Returns the tightest limits on the way from the process's own group to the root, in version 1 or 2. `root` stands
/// for `/`, below which it reads `proc/self/cgroup` and `sys/fs/cgroup`.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace stoker
