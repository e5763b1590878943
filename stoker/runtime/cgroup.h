#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace stoker {

/// The limits that the control groups of a container or a Slurm job put on this process.
struct CgroupLimits {
  std::optional<double> cores;
  /// The memory use at which the process is throttled or killed, whichever is lower.
  std::optional<int64_t> memory_bytes;
};

/// Returns the tightest limits among the process's own cgroup and its ancestors, for cgroup v1 or v2. It reads
/// `proc/self/cgroup` and `sys/fs/cgroup` below `root`.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace stoker
