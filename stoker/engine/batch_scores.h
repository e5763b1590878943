#pragma once

#include <cstdint>
#include <vector>

#include "stoker/engine/phase_timer.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// The scores of one batch on one rank. They stay on the device, so that only `read` waits for it.
struct BatchScores {
  int64_t samples = 0;
  std::vector<double> denominators;
  std::vector<Scores> parts;  ///< One for each micro-batch.
  PhaseTimer timer;

  /// Adds a micro-batch's scores, without their autograd graph.
  void add(const Scores& scores);
  /// Copies the scores to the host and adds them up.
  Totals read() const;
};

}  // namespace stoker
