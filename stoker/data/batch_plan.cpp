#include "stoker/data/batch_plan.h"

#include <algorithm>
#include <ranges>

#include "stoker/data/length_groups.h"
#include "stoker/runtime/threads.h"

namespace stoker {

void BatchPlan::group_by_length(const Dataset& dataset, BatchSize size) {
  drop_last = drop_last && !size.in_tokens;
  const int64_t count = samples_per_epoch();
  groups = std::make_shared<LengthGroups>(dataset, count, size);
  batch_size = std::ranges::max(groups->batches(), {}, &Range::size).size();
}

int64_t BatchPlan::samples_per_epoch() const {
  const int64_t all = epoch_size.value_or(samples);
  return drop_last ? all / batch_size * batch_size : all;
}

int64_t BatchPlan::steps_per_epoch() const {
  return groups ? std::ssize(groups->batches()) : ceil_div(samples_per_epoch(), batch_size);
}

Range BatchPlan::places(int64_t step) const {
  const int64_t steps = steps_per_epoch();
  const int64_t offset = step % steps;
  if (!groups) return {offset * batch_size, std::min((offset + 1) * batch_size, samples_per_epoch())};
  const int64_t batch = shuffle ? Random(seed).fork("batches").fork(step / steps).permute(offset, steps) : offset;
  return groups->batches()[static_cast<size_t>(batch)];
}

std::vector<Slot> BatchPlan::slots(int64_t step, const Partition& partition) const {
  const Random orders = Random(seed).fork("shuffle");
  const Random draws = Random(seed).fork("sample");
  const auto slot_at = [&, epoch = step / steps_per_epoch()](int64_t place) {
    const auto [members, places] =
        groups ? groups->stratum_at(place) : LengthGroups::Stratum{{0, samples}, {0, samples_per_epoch()}};
    // Each stratum repeats its members indefinitely, one pass after another.
    const int64_t offset = epoch * (epoch_size ? places : members).size() + place - places.begin;
    const int64_t pass = offset / members.size();
    const Random order = groups ? orders.fork(pass).fork(members.begin) : orders.fork(pass);
    const int64_t rank = shuffle ? order.permute(offset % members.size(), members.size()) : offset % members.size();
    const int64_t index = groups ? groups->member(members.begin + rank) : rank;
    return Slot{index, draws.fork(pass).fork(index), pass};
  };

  const Range all = places(step);
  std::vector<Slot> slots;
  for (const Partition::MicroBatch& part : partition.micro_batches(all.size())) {
    for (int64_t i = part.own.begin; i < part.own.end; ++i) slots.push_back(slot_at(all.begin + i));
  }
  return slots;
}

int64_t BatchPlan::longest_batch_step() const {
  int64_t step = 0;
  while (places(step).begin > 0) ++step;
  return step;
}

Position BatchPlan::position(int64_t steps) const {
  const int64_t in_epoch = steps % steps_per_epoch();
  int64_t done = steps / steps_per_epoch() * samples_per_epoch();
  if (!groups) return at(steps, done + in_epoch * batch_size);
  for (int64_t step = steps - in_epoch; step < steps; ++step) done += samples_in(step);
  return at(steps, done);
}

Position BatchPlan::after(const Position& before) const {
  return at(before.steps + 1, before.samples + samples_in(before.steps));
}

Position BatchPlan::at(int64_t steps, int64_t samples_done) const {
  return {steps, samples_done, static_cast<double>(steps) / static_cast<double>(steps_per_epoch()),
          /*seconds=*/0, static_cast<double>(samples_done) * mean_length};
}

int64_t BatchPlan::epoch(int64_t steps) const { return std::max<int64_t>(1, ceil_div(steps, steps_per_epoch())); }

void BatchPlan::check_unit(const Duration& duration) const {
  if (duration.unit == Duration::Unit::kTokens && mean_length == 0)
    throw InputError("this data does not count its tokens, so give {} in steps, samples or epochs", duration.str());
}

int64_t BatchPlan::steps_in(const Duration& duration) const {
  check_unit(duration);
  const int64_t most = (int64_t{1} << 60) / std::min(batch_size, samples_per_epoch());
  const auto is_before_end = [&](int64_t steps) { return !duration.reached(position(steps)); };
  return *std::ranges::partition_point(std::views::iota(int64_t{0}, most), is_before_end);
}

}  // namespace stoker
