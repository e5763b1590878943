#pragma once

#include <optional>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/engine/times.h"
#include "stoker/runtime/readings.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// What was measured during some training steps or during an evaluation.
struct Measurements {
  Totals totals;
  double seconds = 0;
  Times times;
  Readings readings;
  // The next three are tensor memory, each on the rank that uses the most.
  int64_t peak_memory_bytes = 0;
  int64_t held_memory_bytes = 0;                ///< Memory that stays allocated between steps.
  int64_t bucket_memory_bytes = 0;              ///< Buckets for communicating gradients between ranks.
  std::vector<int64_t> rank_peak_memory_bytes;  ///< The peak of each rank, if there are several.
  int64_t sent_bytes = 0;                       ///< The total that all ranks sent, if they run on CPUs.

  Measurements& operator+=(const Measurements& other);

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Measurements, totals, seconds, times, readings, peak_memory_bytes,
                                              held_memory_bytes, bucket_memory_bytes, rank_peak_memory_bytes,
                                              sent_bytes)
};

/// Combines measurements over the ranks of `group`: element i of the result covers element i of every rank's `own`.
/// Totals are summed and `times` are averaged. All ranks must call this, and all get bit-identical results.
std::vector<Measurements> join_ranks(std::vector<Measurements> own, const Group& group);

/// One line of `metrics.jsonl`.
struct Record {
  enum class Kind : uint8_t { kSteps, kEpoch, kEvaluation };

  Kind kind = Kind::kSteps;
  int64_t step = 0;
  int64_t epoch = 0;
  double elapsed = 0;
  Measurements measured;
  Metrics metrics;
  /// For a training record, the values at its last step: `lr`, `grad_norm`, and any others that apply.
  Json state = Json::object();
  /// For an evaluation record, the result of `TaskEvaluator::review`. It is not written to `metrics.jsonl`.
  Json review;
  /// Whether the record exists only because the run pauses here. A resumed run discards such a record, so it must not
  /// influence the run.
  bool interim = false;

  bool is_evaluation() const { return kind == Kind::kEvaluation; }
  double samples_per_second() const;
  /// Returns `tokens_per_second` and `words_per_second`, if the task counts tokens or words.
  Json text_rates() const;
  Json json() const;
};

}  // namespace stoker
