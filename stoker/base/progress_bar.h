#pragma once

#include <string>
#include <string_view>

#include "stoker/base/stopwatch.h"

namespace stoker {

/// A `ProgressBar` shows progress and the time left below the log on a terminal. Its destructor erases it.
class ProgressBar {
 public:
  ProgressBar() = default;
  /// `start` is the fraction of the work that was done before this process began.
  explicit ProgressBar(double start) : start_(start) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Returns whether it is time to redraw the bar. That is true only on a terminal, and at most ten times a second.
  bool is_due() const;
  /// Draws the bar between `label` and `detail`. The fields of `detail` that do not fit the terminal are left out.
  void draw(double fraction, std::string_view label, std::string_view detail);
  /// Returns an estimate such as "1 min 20 s left" from the speed so far, or "" before there is any progress.
  std::string time_left(double fraction) const;

 private:
  double start_ = 0;
  bool drawn_ = false;
  Stopwatch since_start_;
  Stopwatch since_drawn_;
};

}  // namespace stoker
