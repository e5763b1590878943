#include "stoker/parallel/pipeline_schedule.h"

#include <set>

#include "stoker/base/random.h"
#include "stoker/parallel/stages.h"
#include "tests/support/checks.h"

namespace stoker::test {
namespace {

struct Outcome {
  int64_t slots = 0;
  std::vector<int64_t> most_kept;  ///< Forward passes whose backward pass has not come, on each rank.
};

/// Simulates all ranks' pipeline schedules. Each action takes one time slot, and waits for the action that produces its
/// input.
Outcome play(PipelineSchedule schedule, int64_t ranks, int64_t chunks, int64_t micro_batches) {
  std::vector<std::vector<Action>> left(static_cast<size_t>(ranks));
  for (int64_t rank = 0; auto& actions : left)
    actions = pipeline_schedule(schedule, {rank++, ranks}, chunks, micro_batches);
  std::set<std::tuple<bool, int64_t, int64_t>> done;
  const auto is_ready = [&](const Action& action) {
    const auto [is_forward, stage, micro_batch] = action;
    if (micro_batch > 0 && !done.contains({is_forward, stage, micro_batch - 1})) return false;
    if (is_forward) return stage == 0 || done.contains({true, stage - 1, micro_batch});
    return done.contains({true, stage, micro_batch}) &&
           (stage + 1 == ranks * chunks || done.contains({false, stage + 1, micro_batch}));
  };
  Outcome outcome{.most_kept = std::vector<int64_t>(left.size())};
  for (std::vector<int64_t> kept(left.size());; ++outcome.slots) {
    const size_t before = done.size();
    auto after = done;
    for (size_t rank = 0; rank < left.size(); ++rank) {
      if (left[rank].empty() || !is_ready(left[rank].front())) continue;
      const Action action = left[rank].front();
      left[rank].erase(left[rank].begin());
      EXPECT_EQ(action.stage % ranks, rank);
      after.emplace(action.is_forward, action.stage, action.micro_batch);
      outcome.most_kept[rank] = std::max(outcome.most_kept[rank], kept[rank] += action.is_forward ? 1 : -1);
    }
    done = after;
    if (done.size() == before) break;
  }
  EXPECT_EQ(done.size(), 2 * ranks * chunks * micro_batches)
      << "stuck: " << ranks << " ranks, " << chunks << " chunks, " << micro_batches;
  EXPECT_THAT(left, ::testing::Each(::testing::IsEmpty()));
  return outcome;
}

TEST(PipelineSchedules, DoesEverythingOnceAndNeverGetsStuck) {
  for (int64_t ranks = 1; ranks <= 5; ++ranks) {
    for (int64_t micro_batches = 1; micro_batches <= 11; ++micro_batches) {
      play(PipelineSchedule::kGPipe, ranks, 1, micro_batches);
      play(PipelineSchedule::kOneForwardOneBackward, ranks, 1, micro_batches);
      play(PipelineSchedule::kInterleaved, ranks, 2, micro_batches);
      play(PipelineSchedule::kInterleaved, ranks, 3, micro_batches);
    }
  }
}

TEST(PipelineSchedules, WaitsAsLongAsItsBubbleSays) {
  for (const auto& [schedule, chunks] : {std::pair{PipelineSchedule::kGPipe, 1},
                                         {PipelineSchedule::kOneForwardOneBackward, 1},
                                         {PipelineSchedule::kInterleaved, 3}}) {
    for (const int64_t micro_batches : {1, 4, 12})
      EXPECT_NEAR(play(schedule, 4, chunks, micro_batches).slots,
                  2.0 * chunks * micro_batches * (1 + bubble(4, chunks, micro_batches)), 1e-9);
  }
}

TEST(PipelineSchedules, OnlyGPipeKeepsMoreWithMoreRounds) {
  EXPECT_THAT(play(PipelineSchedule::kGPipe, 3, 1, 12).most_kept, ElementsAre(12, 12, 12));
  EXPECT_THAT(play(PipelineSchedule::kOneForwardOneBackward, 3, 1, 12).most_kept, ElementsAre(3, 2, 1));
  EXPECT_EQ(play(PipelineSchedule::kInterleaved, 3, 2, 12).most_kept,
            play(PipelineSchedule::kInterleaved, 3, 2, 24).most_kept);
}

TEST(Stages, AreAsEvenAsAnyCutCouldMakeThem) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const Random random(seed);
    std::vector<int64_t> costs(3 + random.bits(0) % 8);
    for (int64_t i = 0; int64_t& cost : costs) {
      const Random own = random.fork(i++);
      cost = own.below(0, 4) * own.below(1, 50);
    }
    const auto highest = [&](int64_t first, int64_t second) {
      const auto sum = [&](int64_t begin, int64_t end) {
        return std::reduce(costs.begin() + begin, costs.begin() + end);
      };
      return std::max({sum(0, first), sum(first, second), sum(second, std::ssize(costs))});
    };
    const std::vector<int64_t> sizes = balance(costs, 3);
    ASSERT_THAT(sizes, ::testing::AllOf(::testing::SizeIs(3), ::testing::Each(::testing::Gt(0))));
    for (int64_t first = 1; first < std::ssize(costs); ++first) {
      for (int64_t second = first + 1; second < std::ssize(costs); ++second)
        EXPECT_LE(highest(sizes[0], sizes[0] + sizes[1]), highest(first, second));
    }
  }
}

}  // namespace
}  // namespace stoker::test
