#pragma once

#include <array>
#include <string>
#include <utility>

#include "stoker/base/files.h"

namespace stoker::cli {

/// A `Relay` is a pipe that copies a job's standard error to ours. It filters out the banners in which Open MPI reports
/// that a rank has aborted, because they hide the rank's own error message. Open MPI cannot turn off only those.
class Relay {
 public:
  /// The byte that rank 0 writes when it has ended well. It is not shown. The log escapes control characters in text.
  static constexpr char kSuccessMark = '\x1e';

  Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  /// Returns the path that a child process should open as its standard error.
  fs::path path() const;
  /// Copies the output that arrives within a few milliseconds, and returns whether there was any.
  bool forward();
  /// Returns whether `kSuccessMark` has arrived since the last call.
  bool take_success() { return std::exchange(has_success_mark_, false); }

 private:
  std::array<int, 2> ends_{};
  bool has_success_mark_ = false;
  std::string pending_;  // This holds a banner whose end has not arrived yet.
};

}  // namespace stoker::cli
