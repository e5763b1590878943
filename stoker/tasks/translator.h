#pragma once

#include <vector>

#include "stoker/data/text/pair_batch.h"
#include "stoker/models/model.h"
#include "stoker/tasks/beam_search.h"

namespace stoker {

struct Translation {
  std::vector<int32_t> tokens;
  double score = 0;     ///< The search's, summed over the parts.
  int64_t parts = 0;    ///< More than one if the source was too long; see `SentencePiece::cut`.
  bool ran_on = false;  ///< A part had to be ended, at twice its source's tokens and ten more.
};

/// Translates sources, given without their ends. An empty one gives an empty translation. It computes in full
/// precision, and on a CPU's tuned kernels, no bit of a result depends on the other sources.
std::vector<Translation> translate(const Model& model, const PairSchema& schema,
                                   const std::vector<std::vector<int32_t>>& sources, int64_t beam,
                                   double length_penalty);

}  // namespace stoker
