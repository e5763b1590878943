#pragma once

#include <vector>

#include "stoker/engine/memory_budget.h"
#include "stoker/planner/step_estimate.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// The layers of a recipe's model, and the estimated cost of training it on each rank.
struct Summary {
  std::vector<ModelProfile::Layer> layers;  ///< The layers, for one sample.
  int64_t parameters = 0;
  int64_t tuned_flops = 0;  ///< The part of `flops` that runs on Stoker's own kernels.
  int64_t flops = 0;
  int64_t micro_batch_size = 0;
  std::vector<int64_t> stages;               ///< The number of blocks in each pipeline stage.
  std::vector<RankEstimate> rank_estimates;  ///< An estimate for each pipeline rank.
  RankEstimate::Memory memory;               ///< The memory of the rank that needs the most.
  int64_t offloaded_bytes = 0;               ///< What that rank keeps in the host's memory instead of the GPU's.
  std::optional<MemoryBudget> budget;  ///< This is empty for a GPU that the machine lacks, unless there is a limit.
  bool is_dry_run = false;             ///< Whether the model ran on meta tensors. Otherwise, a real step was run.

  Json json() const;
};

/// Summarises a recipe. It reads the data, but needs no memory for a model that is made of Stoker's layers.
Summary summarize(const Recipe& recipe);

/// Returns each rank's memory, and what it sends in a step.
Json describe(const std::vector<RankEstimate>& rank_estimates);

}  // namespace stoker
