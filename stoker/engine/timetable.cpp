#include "stoker/engine/timetable.h"

#include <algorithm>

#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// How many forward passes a rank gets ahead of its backward passes, and so how many activations it keeps.
int64_t lead(PipelineSchedule schedule, Group::Place rank, int64_t chunks, int64_t passes) {
  const int64_t later_ranks = rank.size - 1 - rank.rank;
  if (schedule == PipelineSchedule::kGPipe && rank.size > 1) return passes;
  return chunks == 1 ? later_ranks : 2 * later_ranks + (chunks - 1) * rank.size;
}

}  // namespace

std::vector<Action> timetable(PipelineSchedule schedule, Group::Place rank, int64_t chunks, int64_t rounds) {
  // Rounds go through the chunks in groups of one for each rank. A short last group is planned as a whole one, and what
  // does not exist is left out, which cannot make a rank wait for anything new.
  const int64_t passes = ceil_div(rounds, rank.size) * rank.size * chunks;
  std::vector<Action> actions;
  const auto add = [&](bool is_forward, int64_t number) {
    const int64_t turn = number / rank.size % chunks;
    const int64_t round = number / (rank.size * chunks) * rank.size + number % rank.size;
    if (number >= 0 && round < rounds)
      actions.push_back({is_forward, (is_forward ? turn : chunks - 1 - turn) * rank.size + rank.rank, round});
  };
  const int64_t ahead = lead(schedule, rank, chunks, passes);
  for (int64_t number = 0; number < passes + ahead; ++number) {
    add(/*is_forward=*/true, number);
    add(/*is_forward=*/false, number - ahead);
  }
  return actions;
}

double bubble(int64_t ranks, int64_t chunks, int64_t rounds) {
  // With fewer rounds than ranks, each must go all the way round before its next chunk.
  const int64_t slots = std::max(rounds * chunks + ranks - 1, ranks * chunks + rounds - 1);
  return static_cast<double>(slots) / static_cast<double>(rounds * chunks) - 1;
}

}  // namespace stoker
