#pragma once

#include <array>
#include <string>

#include "stoker/base/files.h"

namespace stoker::cli {

/// A pipe that copies a job's standard error to ours. It leaves out the banners in which Open MPI says again
/// that a rank has ended on purpose, since they bury the reason. No option turns just those off.
class Relay {
 public:
  Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  /// For a child to write to.
  fs::path path() const;
  /// Copies what arrives within a few milliseconds. False if nothing does.
  bool pump();

 private:
  std::array<int, 2> ends_{};
  std::string pending_;  // A banner that has not yet ended.
};

}  // namespace stoker::cli
