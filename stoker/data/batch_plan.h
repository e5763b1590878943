#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/range.h"
#include "stoker/config/duration.h"
#include "stoker/data/batch_size.h"
#include "stoker/data/dataset.h"
#include "stoker/data/partition.h"

namespace stoker {

class LengthGroups;

/// Decides which samples are in the batch of each step. The batch is a pure function of the seed and the step, so the
/// step number is the only state needed to resume a run, and a batch can be divided in any way. Steps count from 0.
struct BatchPlan {
  int64_t samples = 0;
  int64_t batch_size = 1;  ///< With `groups`, this is the size of the largest batch.
  bool shuffle = false;
  bool drop_last = false;
  uint64_t seed = 0;
  /// The number of samples in an epoch, if that is not the whole set. Each epoch then continues through the samples
  /// from where the previous one stopped.
  std::optional<int64_t> epoch_size;
  std::shared_ptr<const LengthGroups> groups;
  double mean_length = 0;  ///< The mean number of tokens in a sample, or 0 if the data does not count them.

  /// Switches the plan to batches whose samples have similar lengths.
  void group_by_length(const Dataset& dataset, BatchSize size);

  int64_t samples_per_epoch() const;
  int64_t steps_per_epoch() const;

  /// Returns one rank's samples for `step`, ordered by micro-batch.
  std::vector<Slot> slots(int64_t step, const Partition& partition = {}) const;

  /// Returns the first step whose batch holds the longest samples.
  int64_t longest_batch_step() const;
  int64_t samples_in(int64_t step) const { return places(step).size(); }

  /// Returns the position of a run after `steps` steps. The elapsed time is not filled in.
  Position position(int64_t steps) const;
  /// Returns the position one step after `before`. This is faster than `position` when batches differ in size.
  Position after(const Position& before) const;

  /// Returns the epoch, counted from 1, that the last of `steps` steps belongs to.
  int64_t epoch(int64_t steps) const;

  /// Throws an `InputError` if `duration` is in tokens, and the data does not count them.
  void check_unit(const Duration& duration) const;
  /// Returns the smallest number of steps that reaches `duration`, which must not be a wall-clock time.
  int64_t steps_in(const Duration& duration) const;

 private:
  /// Returns the range of positions within the epoch that the batch of `step` covers.
  Range places(int64_t step) const;
  Position at(int64_t steps, int64_t samples_done) const;
};

}  // namespace stoker
