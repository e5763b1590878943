#pragma once

#include <cstdint>
#include <vector>

#include "stoker/engine/times.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// The scores of one batch, still on the device. Only `read` waits for it.
struct Tally {
  int64_t samples = 0;
  std::vector<double> denominators;
  std::vector<Scores> parts;
  Times times;

  /// Keeps the values, and lets their autograd graph go.
  void add(const Scores& scores);
  Totals read() const;
};

}  // namespace stoker
