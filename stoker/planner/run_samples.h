#pragma once

#include <vector>

#include "stoker/data/batch_plan.h"

namespace stoker {

/// The samples that a run will meet, with their numbers of tokens. Where texts differ in length, a run's memory peaks
/// at a micro-batch that may be in any step, and this class finds it without loading a sample.
class RunSamples {
 public:
  /// Only about this many of a run's first samples are considered.
  static constexpr int64_t kMostSamples = 1 << 18;

  RunSamples(const BatchPlan& plan, const Dataset& dataset, const Duration& duration);

  /// Returns the micro-batch of up to `size` samples that has the most tokens. The result is empty if the data does not
  /// count its tokens, or if it is batched by length, when `BatchPlan::longest_batch_step` has that micro-batch.
  std::vector<Slot> heaviest_micro_batch(int64_t size) const;

 private:
  BatchPlan plan_;
  std::vector<std::vector<int64_t>> tokens_;  // For each step, those of each of its samples.
};

}  // namespace stoker
