#pragma once

#include <cstdint>
#include <span>

namespace stoker {

/// How a language model's next token is chosen.
struct Sampling {
  double temperature = 0;  ///< The logits are divided by this. With 0, the most probable token is taken.
  /// Only the most probable tokens that together have this probability are drawn from (Holtzman et al., 2020).
  double top_p = 1;

  /// Returns the index of one of the `logits`, as a function of `uniform`, which is a random number in [0, 1).
  int32_t choose(std::span<const float> logits, double uniform) const;
};

}  // namespace stoker
