#pragma once

#include <vector>

#include "stoker/data/text/pair_batch.h"
#include "stoker/generation/beam_search.h"
#include "stoker/models/model.h"

namespace stoker {

struct Translation {
  std::vector<int32_t> tokens;
  double score = 0;     ///< The beam search's score, summed over the parts.
  int64_t parts = 0;    ///< More than one if the source was too long and had to be cut; see `SentencePiece::cut`.
  bool ran_on = false;  ///< Whether a part was stopped at the limit, which is twice its source's tokens plus ten.
};

/// Translates `sources`, which have no end tokens. An empty source gives an empty translation. It computes in full
/// precision, and on the tuned CPU kernels a translation is bit for bit the same whatever the other sources are.
std::vector<Translation> translate(const Model& model, const BlockRunner& runner, const PairSchema& schema,
                                   const std::vector<std::vector<int32_t>>& sources, int64_t beam,
                                   double length_penalty);

}  // namespace stoker
