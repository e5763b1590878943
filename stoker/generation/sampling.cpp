#include "stoker/generation/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace stoker {

int32_t Sampling::choose(std::span<const float> logits, double uniform) const {
  const auto best = std::ranges::max_element(logits);
  if (temperature == 0 || !std::isfinite(*best)) return static_cast<int32_t>(best - logits.begin());

  struct Candidate {
    int32_t id;
    double weight;
  };
  std::vector<Candidate> candidates;
  double total = 0;
  for (const float logit : logits)
    total += candidates.emplace_back(static_cast<int32_t>(candidates.size()), std::exp((logit - *best) / temperature))
                 .weight;

  if (top_p < 1) {
    // Tokens below this weight cannot together reach 1 - top_p, so they need not be sorted.
    const double least = (1 - top_p) * total / static_cast<double>(candidates.size());
    std::erase_if(candidates, [&](const Candidate& one) { return one.weight < least; });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::weight);
    const double wanted = top_p * std::exchange(total, 0);
    size_t count = 0;
    while (count < candidates.size() && (count == 0 || total < wanted)) total += candidates[count++].weight;
    candidates.resize(count);
  }
  double rest = uniform * total;
  for (const auto& [id, weight] : candidates) {
    rest -= weight;
    if (rest < 0) return id;
  }
  return static_cast<int32_t>(best - logits.begin());
}

}  // namespace stoker
