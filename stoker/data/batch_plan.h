#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/duration.h"
#include "stoker/base/range.h"
#include "stoker/data/batch_size.h"
#include "stoker/data/dataset.h"
#include "stoker/data/partition.h"

namespace stoker {

class LengthGroups;

/// Which samples form each step. It is a pure function of the seed and the step, so a run can be continued, or
/// cut into any parts, with no state but the step's number. Steps count from 0.
struct BatchPlan {
  int64_t samples = 0;
  int64_t batch_size = 1;  ///< With `groups`, that of the largest batch.
  bool shuffle = false;
  bool drop_last = false;
  uint64_t seed = 0;
  /// With this, each epoch goes on through the samples from where the one before it stopped.
  std::optional<int64_t> epoch_size;
  std::shared_ptr<const LengthGroups> groups;

  /// Makes batches of samples that are about equally long.
  void group_by_length(const Dataset& dataset, BatchSize size);

  int64_t samples_per_epoch() const;
  int64_t steps_per_epoch() const;

  /// Those of one rank, round after round.
  std::vector<Slot> slots(int64_t step, const Partition& partition = {}) const;

  /// The first step with the longest samples.
  int64_t heaviest_step() const;
  int64_t samples_in(int64_t step) const { return places(step).size(); }

  /// Where a run stands after `steps` steps, time aside.
  Position position(int64_t steps) const;
  /// The same, one step on from `before`. It is quicker where batches differ in size.
  Position after(const Position& before) const;

  /// The epoch, from 1, that the last of `steps` steps belongs to.
  int64_t epoch(int64_t steps) const;

  /// The fewest steps that reach `duration`, which must not be a time.
  int64_t steps_in(const Duration& duration) const;

 private:
  /// The step's stretch of its epoch.
  Range places(int64_t step) const;
  Position at(int64_t steps, int64_t samples_done) const;
};

}  // namespace stoker
