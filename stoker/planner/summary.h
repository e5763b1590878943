#pragma once

#include <vector>

#include "stoker/planner/step_estimate.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// The layers of a recipe's model, and the estimated cost of training it on each rank.
struct Summary {
  std::vector<ModelProfile::Layer> layers;  ///< The layers, for one sample.
  int64_t parameters = 0;
  int64_t flops = 0;
  int64_t micro_batch_size = 0;
  std::vector<int64_t> stages;               ///< The number of blocks in each pipeline stage.
  std::vector<RankEstimate> rank_estimates;  ///< An estimate for each pipeline rank.
  RankEstimate::Memory memory;               ///< The memory of the rank that needs the most.
  int64_t memory_limit = 0;                  ///< The recipe's limit, or else this machine's memory.
  bool is_dry_run = false;                   ///< Whether the model ran on meta tensors. Otherwise, a real step was run.

  Json json() const;
};

/// Summarises a recipe. It reads the data, but needs no memory for a model that is made of Stoker's layers.
Summary summarize(const Recipe& recipe);

/// Returns each rank's peak memory and the bytes that it sends in a step.
Json describe(const std::vector<RankEstimate>& rank_estimates);

}  // namespace stoker
