#pragma once

#include <string>
#include <vector>

#include "stoker/engine/forecast.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

/// What there is to train on. All but the first are for each rank.
struct Cluster {
  int64_t ranks = 1;
  int64_t memory = 0;  ///< Bytes, for tensors.
  double flops_per_second = 0;
  double bytes_per_second = 0;
};

/// A layout, with the micro-batches and recomputation that suit it best, and the seconds that a step would take.
struct Plan {
  ParallelOptions parallel;
  int64_t micro_batch_size = 1;
  Recomputation recompute;
  std::vector<Load> loads;  ///< For each rank of the pipeline.
  double compute = 0;
  double bubble = 0;
  double communication = 0;

  double seconds() const { return compute + bubble + communication; }
  int64_t memory() const;
  /// By the rank that sends most.
  int64_t sent_bytes() const;
  /// The overrides that select it.
  std::vector<std::string> keys() const;
  Json json() const;
};

/// Every layout of the cluster's ranks in which the recipe fits, the fastest first. A micro-batch size that the recipe
/// gives is kept. If none fits, the `InputError` says how much memory the leanest would need.
std::vector<Plan> plan_layouts(const Recipe& recipe, const Cluster& cluster);

}  // namespace stoker
