#pragma once

#include <cstdint>
#include <vector>

#include "stoker/base/duration.h"
#include "stoker/data/dataset.h"
#include "stoker/data/partition.h"

namespace stoker {

/// Which samples form each step. It is a pure function of the seed and the step, so a run can be continued, or
/// cut into any parts, with no state but the step's number. Steps count from 0.
struct BatchPlan {
  int64_t samples = 0;
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  uint64_t seed = 0;

  int64_t steps_per_epoch() const;
  /// Those of one rank, round after round.
  std::vector<Slot> slots(int64_t step, const Partition& partition = {}) const;

  /// Where a run stands after `steps` steps, time aside.
  Position position(int64_t steps) const;
  /// The epoch, from 1, that the last of `steps` steps belongs to.
  int64_t epoch(int64_t steps) const;
  /// The fewest steps that reach `duration`, which must not be a time.
  int64_t steps_in(const Duration& duration) const;
};

}  // namespace stoker
