#include "stoker/planner/run_samples.h"

#include <algorithm>
#include <numeric>

#include "stoker/runtime/threads.h"

namespace stoker {

RunSamples::RunSamples(const BatchPlan& plan, const Dataset& dataset, const Duration& duration) : plan_(plan) {
  if (plan.groups || dataset.tokens(0) == 0) return;
  int64_t steps = ceil_div(kMostSamples, plan.batch_size);
  if (!duration.is_time()) steps = std::min(steps, plan.steps_in(duration));
  for (int64_t step = 0; step < steps; ++step) {
    std::ranges::transform(plan.slots(step), std::back_inserter(tokens_.emplace_back()),
                           [&](const Slot& slot) { return dataset.tokens(slot.index); });
  }
}

std::vector<Slot> RunSamples::heaviest_micro_batch(int64_t size) const {
  int64_t most = 0;
  int64_t heaviest_step = 0;
  Range heaviest;
  for (int64_t step = 0; const std::vector<int64_t>& tokens : tokens_) {
    for (int64_t first = 0; first < std::ssize(tokens); first += size) {
      const Range places{first, std::min(first + size, std::ssize(tokens))};
      const int64_t sum = std::reduce(tokens.begin() + places.begin, tokens.begin() + places.end);
      if (sum > most) std::tie(most, heaviest_step, heaviest) = std::tie(sum, step, places);
    }
    ++step;
  }
  const std::vector<Slot> slots = plan_.slots(heaviest_step);
  return {slots.begin() + heaviest.begin, slots.begin() + heaviest.end};
}

}  // namespace stoker
