#include "stoker/data/batch_plan.h"

#include <algorithm>
#include <ranges>

#include "stoker/runtime/threads.h"

namespace stoker {

int64_t BatchPlan::steps_per_epoch() const { return drop_last ? samples / batch_size : ceil_div(samples, batch_size); }

std::vector<Slot> BatchPlan::slots(int64_t step, const Partition& partition) const {
  const int64_t pass = step / steps_per_epoch();
  const int64_t begin = step % steps_per_epoch() * batch_size;
  const Random order = Random(seed).fork("shuffle").fork(pass);
  const Random draws = Random(seed).fork("sample").fork(pass);
  std::vector<Slot> slots;
  for (const Partition::Round& round : partition.rounds(std::min(batch_size, samples - begin))) {
    for (int64_t i = begin + round.own.begin; i < begin + round.own.end; ++i) {
      const int64_t index = shuffle ? order.permute(i, samples) : i;
      slots.push_back({index, draws.fork(index)});
    }
  }
  return slots;
}

Position BatchPlan::position(int64_t steps) const {
  const int64_t per_epoch = steps_per_epoch();
  return {.steps = steps,
          .samples = steps / per_epoch * std::min(samples, per_epoch * batch_size) + steps % per_epoch * batch_size,
          .epochs = static_cast<double>(steps) / static_cast<double>(per_epoch)};
}

int64_t BatchPlan::epoch(int64_t steps) const { return std::max<int64_t>(1, ceil_div(steps, steps_per_epoch())); }

int64_t BatchPlan::steps_in(const Duration& duration) const {
  const int64_t most = (int64_t{1} << 60) / std::min(batch_size, samples);
  const auto short_of_it = [&](int64_t steps) { return !duration.reached(position(steps)); };
  return *std::ranges::partition_point(std::views::iota(int64_t{0}, most), short_of_it);
}

}  // namespace stoker
