#include "stoker/parallel/pipeline_schedule.h"

#include <algorithm>

#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// Returns how many forward passes a rank runs ahead of its backward passes, which is how many activations it keeps.
int64_t warmup_passes(PipelineSchedule schedule, Group::Place rank, int64_t chunks, int64_t passes) {
  const int64_t later_ranks = rank.size - 1 - rank.rank;
  if (schedule == PipelineSchedule::kGPipe && rank.size > 1) return passes;
  return chunks == 1 ? later_ranks : 2 * later_ranks + (chunks - 1) * rank.size;
}

}  // namespace

std::vector<Action> pipeline_schedule(PipelineSchedule schedule, Group::Place rank, int64_t chunks,
                                      int64_t micro_batches) {
  // Micro-batches go through the chunks in groups of one for each rank. A short last group is planned as a whole one,
  // and what does not exist is left out, which cannot make a rank wait for anything new.
  const int64_t passes = ceil_div(micro_batches, rank.size) * rank.size * chunks;
  std::vector<Action> actions;
  const auto add = [&](bool is_forward, int64_t number) {
    const int64_t turn = number / rank.size % chunks;
    const int64_t micro_batch = number / (rank.size * chunks) * rank.size + number % rank.size;
    if (number >= 0 && micro_batch < micro_batches)
      actions.push_back({is_forward, (is_forward ? turn : chunks - 1 - turn) * rank.size + rank.rank, micro_batch});
  };
  const int64_t ahead = warmup_passes(schedule, rank, chunks, passes);
  for (int64_t number = 0; number < passes + ahead; ++number) {
    add(/*is_forward=*/true, number);
    add(/*is_forward=*/false, number - ahead);
  }
  return actions;
}

double bubble(int64_t ranks, int64_t chunks, int64_t micro_batches) {
  // With fewer micro-batches than ranks, each must pass through all ranks before its next chunk.
  const int64_t slots = std::max(micro_batches * chunks + ranks - 1, ranks * chunks + micro_batches - 1);
  return static_cast<double>(slots) / static_cast<double>(micro_batches * chunks) - 1;
}

}  // namespace stoker
