#pragma once

#include <cstdint>
#include <vector>

#include "stoker/generation/decoder.h"

namespace stoker {

struct BeamSearchOptions {
  static constexpr int64_t kWidestBeam = 256;

  int64_t beam = 1;  ///< The number of hypotheses for each sentence. 1 is greedy search.
  /// A finished hypothesis scores its log-probability, divided by its length to this power. The length includes the end
  /// token.
  double length_penalty = 1;
  int32_t end = 0;              ///< The token that starts and ends each sentence.
  std::vector<int32_t> banned;  ///< The tokens that are never generated.
};

struct Hypothesis {
  std::vector<int32_t> tokens;  ///< The generated tokens, without the end token.
  double score = 0;
};

/// Returns the best hypothesis for each sentence. It has at least one token, and at most the sentence's entry of
/// `limits`.
///
/// Each step extends a sentence's hypotheses by every token, and keeps the `beam` most likely ones that do not end. A
/// hypothesis that ends while it is among the `beam` most likely is finished. A sentence is finished once it has `beam`
/// of those.
std::vector<Hypothesis> beam_search(Decoder& decoder, const std::vector<int64_t>& limits,
                                    const BeamSearchOptions& search);

}  // namespace stoker
