#pragma once

#include <optional>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/engine/times.h"
#include "stoker/runtime/readings.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// What was measured over some training steps or an evaluation.
struct Stretch {
  Totals totals;
  double seconds = 0;
  Times times;
  Readings readings;
  // Tensor memory, on the rank that has most.
  int64_t peak_memory_bytes = 0;
  int64_t held_memory_bytes = 0;                ///< Between steps.
  int64_t bucket_memory_bytes = 0;              ///< For gradients on their way between ranks.
  std::vector<int64_t> rank_peak_memory_bytes;  ///< On each of several ranks.
  int64_t sent_bytes = 0;                       ///< By all ranks together, if they are CPUs.

  Stretch& operator+=(const Stretch& other);

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Stretch, totals, seconds, times, readings, peak_memory_bytes,
                                              held_memory_bytes, bucket_memory_bytes, rank_peak_memory_bytes,
                                              sent_bytes)
};

/// Adds up stretches that the ranks went through side by side; their times become means. All get the same bits.
/// Collective.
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
  /// For training, how things stood at the last step: `lr`, `grad_norm`, and whatever else applies.
  Json state = Json::object();
  /// For an evaluation, see `Task::review`. It is not part of the line.
  Json review;
  /// Made only because the run pauses here. A resume drops it, and it must not steer the run.
  bool interim = false;

  bool is_evaluation() const { return kind == Kind::kEvaluation; }
  double samples_per_second() const;
  /// `tokens_per_second` and `words_per_second`, where the task counts those.
  Json text_rates() const;
  Json json() const;
};

}  // namespace stoker
