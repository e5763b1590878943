#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker::cli {

/// A `Launcher` starts this program again once for each rank, and supervises the ranks. On one machine they are its
/// child processes and communicate through shared memory. On several hosts they run under `mpirun`.
struct Launcher {
  std::vector<std::string> arguments;
  int64_t ranks = 1;
  std::string hosts;  ///< The hosts are separated by commas. An empty string means this host.
  int64_t max_restarts = 0;

  /// Runs the job and returns its detailed exit status. Signals are forwarded to the ranks, and a failed job is
  /// restarted up to `max_restarts` times.
  int run() const;

  /// Returns the identifier of the launch, which is the same after a restart, or "" if no launcher started this
  /// process.
  static std::string id();
  /// Tells the launcher, if one started this process, that the job has ended well. Rank 0 must call it.
  static void report_success();
};

}  // namespace stoker::cli
