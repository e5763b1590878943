#include "stoker/data/loader.h"

#include <set>

#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

TEST(BatchPlan, EachEpochHasEverySampleOnceInANewOrder) {
  Dice dice(1);
  for (int trial = 0; trial < 50; ++trial) {
    const BatchPlan plan{dice(20, 200), dice(1, 20), /*shuffle=*/true, dice.flip(), static_cast<uint64_t>(trial)};
    std::array<std::vector<int64_t>, 2> epochs;
    int64_t samples = 0;
    for (int64_t step = 0; step < 2 * plan.steps_per_epoch(); ++step) {
      for (const Slot& slot : plan.slots(step)) epochs.at(plan.epoch(step + 1) - 1).push_back(slot.index);
      samples += std::ssize(plan.slots(step));
      EXPECT_EQ(plan.position(step + 1).samples, samples);
      EXPECT_EQ(plan.steps_in({static_cast<double>(samples), Duration::Unit::kSamples}), step + 1);
    }
    const int64_t expected = plan.samples - (plan.drop_last ? plan.samples % plan.batch_size : 0);
    EXPECT_EQ(std::ssize(epochs[1]), expected);
    EXPECT_EQ(std::ssize(std::set(epochs[1].begin(), epochs[1].end())), expected);
    EXPECT_NE(epochs[0], epochs[1]);
    EXPECT_EQ(plan.steps_in(Duration::epochs(7)), 7 * plan.steps_per_epoch());
  }
}

TEST(BatchPlan, EpochsOfAFixedSizeGoOnThroughTheSet) {
  Dice dice(3);
  for (int trial = 0; trial < 50; ++trial) {
    const BatchPlan plan{dice(5, 60), dice(1, 20), dice.flip(), false, 0, /*epoch_size=*/dice(1, 90)};
    std::vector<int64_t> seen;
    for (int64_t step = 0; std::ssize(seen) < 2 * plan.samples; ++step) {
      for (const Slot& slot : plan.slots(step)) seen.push_back(slot.index);
      EXPECT_EQ(plan.position(step + 1).samples, std::ssize(seen));
    }
    EXPECT_EQ(plan.position(3 * plan.steps_per_epoch()).samples, 3 * plan.epoch_size.value_or(0));
    for (const auto pass : {seen.begin(), seen.begin() + plan.samples})
      EXPECT_EQ(std::ssize(std::set(pass, pass + plan.samples)), plan.samples);
  }
}

class Lengths final : public Dataset {
 public:
  explicit Lengths(int64_t size) : size_(size) {}
  int64_t size() const override { return size_; }
  Batch load(std::span<const Slot> /*slots*/) const override { return {}; }
  int64_t length(int64_t index) const override { return 1 + Random(7).below(index, 6) * Random(8).below(index, 6); }

 private:
  int64_t size_;
};

/// The samples of one epoch. No batch may be over its size, or have lengths between those of another.
std::vector<int64_t> grouped_epoch(const BatchPlan& plan, const Lengths& set, BatchSize size, int64_t epoch) {
  std::vector<int64_t> seen;
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (int64_t step = epoch * plan.steps_per_epoch(); step < (epoch + 1) * plan.steps_per_epoch(); ++step) {
    std::vector<int64_t> lengths;
    for (const Slot& slot : plan.slots(step)) lengths.push_back(set.length(seen.emplace_back(slot.index)));
    const auto& [shortest, longest] = spans.emplace_back(std::ranges::min(lengths), std::ranges::max(lengths));
    EXPECT_LE(std::ssize(lengths) * (size.in_tokens ? longest : 1), size.count);
    EXPECT_EQ(plan.position(step + 1).samples, epoch * plan.samples_per_epoch() + std::ssize(seen));
    EXPECT_EQ(plan.after(plan.position(step)).samples, plan.position(step + 1).samples);
  }
  if (plan.samples_per_epoch() < set.size()) return seen;  // Rare lengths then share their places.
  std::ranges::sort(spans);
  for (size_t i = 1; i < spans.size(); ++i) EXPECT_LE(spans[i - 1].second, spans[i].first);
  return seen;
}

TEST(BatchPlan, GroupsByLengthWithinItsSize) {
  Dice dice(4);
  for (int trial = 0; trial < 40; ++trial) {
    const Lengths set(dice(100, 300));
    const BatchSize size = dice.flip() ? BatchSize{dice(26, 200), true} : BatchSize{dice(1, 20)};
    BatchPlan plan{set.size(), size.count, /*shuffle=*/true, false, static_cast<uint64_t>(trial)};
    if (trial % 2 == 0) plan.epoch_size = dice(10, 400);
    plan.group_by_length(set, size);

    const std::vector<int64_t> first = grouped_epoch(plan, set, size, 0);
    EXPECT_EQ(std::ssize(first), plan.epoch_size.value_or(set.size()));
    EXPECT_NE(first, grouped_epoch(plan, set, size, 1));
    std::set<int64_t> all(first.begin(), first.end());
    for (int64_t epoch = 1; plan.epoch_size && epoch <= 2 * set.size() / *plan.epoch_size + 1; ++epoch)
      std::ranges::copy(grouped_epoch(plan, set, size, epoch), std::inserter(all, all.end()));
    EXPECT_EQ(std::ssize(all), set.size());
  }
}

TEST(BatchPlan, RanksShareEachRoundEvenlyAndInOrder) {
  Dice dice(2);
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t batch_size = dice(1, 40);
    const int64_t ranks = dice(1, 7);
    const int64_t micro_batch_size = dice(1, 9);
    int64_t next = 0;
    for (size_t round = 0; next < batch_size; ++round) {
      for (int64_t rank = 0; rank < ranks; ++rank) {
        const auto [all, own] = Partition{rank, ranks, micro_batch_size}.micro_batches(batch_size).at(round);
        EXPECT_EQ(own.begin, std::exchange(next, own.end));
        EXPECT_LE(own.size(), micro_batch_size);
        EXPECT_LT(std::abs(own.size() * ranks - all.size()), ranks);
      }
    }
    EXPECT_EQ(next, batch_size);
  }
}

/// Takes longer for some samples than for others, and fails on the last.
class Uneven final : public Dataset {
 public:
  int64_t size() const override { return 40; }
  Batch load(std::span<const Slot> slots) const override {
    if (slots[0].index == size() - 1) throw InputError("sample {} is broken", slots[0].index);
    std::this_thread::sleep_for(std::chrono::microseconds(slots[0].random.below(0, 2000)));
    return {{{"index", at::full({1}, slots[0].index, at::kLong)}}};
  }
};

TEST(Loader, KeepsTheOrderAndRaisesAnErrorInItsTurn) {
  for (const int64_t workers : {0, 1, 4}) {
    Loader loader(std::make_shared<Uneven>(), {.samples = 40}, {.workers = workers}, {5, 40});
    for (int64_t step = 5; step < 39; ++step) EXPECT_EQ(loader.next()["index"].item<int64_t>(), step);
    EXPECT_THAT([&] { loader.next(); }, is_refused("sample 39"));
  }
}

}  // namespace
}  // namespace stoker::test
