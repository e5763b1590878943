#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker::cli {

/// Runs this program again, and watches over it. Ranks on this machine are its own children, and talk through
/// shared memory. Ranks on several hosts run under `mpirun`.
struct Launcher {
  std::vector<std::string> arguments;
  int64_t ranks = 1;
  std::string hosts;  ///< Separated by commas; empty for this host alone.
  int64_t max_restarts = 0;

  /// Passes signals on, starts anew after a failure while restarts are left, and returns the exit status.
  int run() const;

  /// In a process that a launcher started, a name that stays the same over its restarts. Otherwise empty.
  static std::string id();
};

}  // namespace stoker::cli
