#pragma once

#include <cstdint>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// What was measured over some training steps or an evaluation.
struct Stretch {
  Totals totals;
  double seconds = 0;
  // Tensor memory, on the rank that has most.
  int64_t peak_memory_bytes = 0;
  int64_t held_memory_bytes = 0;    ///< Between steps.
  int64_t bucket_memory_bytes = 0;  ///< For gradients on their way between ranks.

  Stretch& operator+=(const Stretch& other);

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Stretch, totals, seconds, peak_memory_bytes, held_memory_bytes, bucket_memory_bytes)
};

/// Adds up stretches that the ranks went through side by side. All get the same bits. Collective.
std::vector<Stretch> join_ranks(const std::vector<Stretch>& own, const Group& group);

/// One line of `metrics.jsonl`.
struct Record {
  enum class Kind : uint8_t { kSteps, kEpoch, kEvaluation };

  Kind kind = Kind::kSteps;
  int64_t step = 0;
  int64_t epoch = 0;
  double elapsed = 0;
  Stretch stretch;
  Metrics metrics;
  double lr = 0;  ///< This and the norm are those of the last training step.
  double gradient_norm = 0;
  /// Made only because the run pauses here. A resume drops it, and it must not steer the run.
  bool interim = false;

  bool is_evaluation() const { return kind == Kind::kEvaluation; }
  double samples_per_second() const;
  Json json() const;
};

}  // namespace stoker
