#pragma once

#include <string>
#include <string_view>

#include "stoker/base/stopwatch.h"

namespace stoker {

/// A bar with the time left, drawn below the log on a terminal and removed when it goes out of scope.
class ProgressBar {
 public:
  ProgressBar() = default;
  /// `start` is the share that was done before this process began.
  explicit ProgressBar(double start) : start_(start) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Whether a redraw would be seen: true on a terminal, at most ten times a second.
  bool is_due() const;
  void draw(double share, std::string_view label, std::string_view detail);
  /// "1 min 20 s left", judged by the pace so far; empty before there is one.
  std::string time_left(double share) const;

 private:
  double start_ = 0;
  bool drawn_ = false;
  Stopwatch since_start_;
  Stopwatch since_drawn_;
};

}  // namespace stoker
