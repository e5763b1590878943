#pragma once

#include <vector>

#include "stoker/engine/forecast.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

/// What a recipe's model is made of, and what training it will take on each rank.
struct Summary {
  std::vector<Footprint::Layer> layers;  ///< For one sample.
  int64_t parameters = 0;
  int64_t flops = 0;
  int64_t micro_batch_size = 0;
  std::vector<int64_t> stages;  ///< See `Stages::sizes`.
  std::vector<Load> loads;      ///< For each rank of the pipeline.
  Load::Memory memory;          ///< Of the fullest.
  int64_t memory_limit = 0;     ///< The recipe's, or else this machine's.
  bool is_rehearsed = false;    ///< If not, a step was really run.

  Json json() const;
};

/// Reads the recipe's data, but needs no memory for a model that is made of Stoker's layers.
Summary summarize(const Recipe& recipe);

/// Each one's peak of memory and the bytes that it sends in a step.
Json describe(const std::vector<Load>& loads);

}  // namespace stoker
