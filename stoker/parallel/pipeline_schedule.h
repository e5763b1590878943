#pragma once

#include <cstdint>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/parallel/parallel_options.h"

namespace stoker {

/// The forward or the backward pass of one micro-batch through one stage.
struct Action {
  bool is_forward = true;
  int64_t stage = 0;
  int64_t micro_batch = 0;
};

/// Returns what one rank of a pipeline does in a step, in order. The rank has `chunks` stages: the one with its own
/// number, and then every `rank.size`-th. Each stage takes the micro-batches in order in both passes, so all schedules
/// give the same bits. On a single rank, each micro-batch's backward pass follows its forward pass.
std::vector<Action> pipeline_schedule(PipelineSchedule schedule, Group::Place rank, int64_t chunks,
                                      int64_t micro_batches);

/// Returns the pipeline bubble: the time that a rank waits, as a multiple of the time that it works, if all stages take
/// equally long.
double bubble(int64_t ranks, int64_t chunks, int64_t micro_batches);

}  // namespace stoker
