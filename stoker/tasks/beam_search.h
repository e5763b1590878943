#pragma once

#include <cstdint>
#include <vector>

#include "stoker/models/decoding.h"

namespace stoker {

struct Search {
  static constexpr int64_t kWidestBeam = 256;

  int64_t beam = 1;  ///< 1 is greedy.
  /// A finished hypothesis scores its log-probability over its length, end included, to this power.
  double length_penalty = 1;
  int32_t end = 0;              ///< Starts and ends each sentence.
  std::vector<int32_t> banned;  ///< Never written.
};

struct Hypothesis {
  std::vector<int32_t> tokens;  ///< Without the end.
  double score = 0;
};

/// The best hypothesis of each sentence, with at least one token and at most its entry of `limits`.
///
/// Each step extends a sentence's hypotheses by every token, and goes on with the likeliest `beam` that do not end.
/// One that ends among the likeliest `beam` is finished, and so is the sentence once it has `beam` of those.
std::vector<Hypothesis> beam_search(Decoding& decoding, const std::vector<int64_t>& limits, const Search& search);

}  // namespace stoker
