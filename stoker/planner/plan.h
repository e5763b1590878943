#pragma once

#include <string>
#include <vector>

#include "stoker/planner/step_estimate.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// The hardware to plan for. The memory and the speeds are those of one rank.
struct Cluster {
  int64_t ranks = 1;
  int64_t memory = 0;  ///< The bytes that tensors may take.
  double flops_per_second = 0;
  double bytes_per_second = 0;
  double latency_seconds = 0;  ///< The time until a small message arrives at another rank.
};

/// A parallel layout with its best micro-batch size and recomputation setting, and the estimated time of a step.
struct Plan {
  ParallelOptions parallel;
  int64_t micro_batch_size = 1;
  Recomputation recompute;
  std::vector<RankEstimate> rank_estimates;  ///< An estimate for each pipeline rank.
  double compute = 0;                        ///< The seconds of computation in a step.
  double bubble = 0;                         ///< The seconds that a pipeline rank is idle in a step.
  double communication = 0;                  ///< The seconds of communication in a step.
  bool is_for_gpu = false;                   ///< Whether `parallel.offload` makes a difference.

  double seconds() const { return compute + bubble + communication; }
  /// Returns the highest peak memory of any rank, in bytes.
  int64_t memory() const;
  /// Returns the most bytes that any rank sends in a step.
  int64_t sent_bytes() const;
  /// Returns the command-line overrides that select this layout.
  std::vector<std::string> keys() const;
  Json json() const;
};

/// Returns every layout of the cluster's ranks in which the recipe fits, the fastest first. A micro-batch size that the
/// recipe gives is kept. If none fits, the `InputError` says how much memory the smallest one would need.
std::vector<Plan> plan_layouts(const Recipe& recipe, const Cluster& cluster);

}  // namespace stoker
