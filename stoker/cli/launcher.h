#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker::cli {

/// Runs this program again, as a child or as ranks under `mpirun`, and watches over it.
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
