#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/engine/parallel_options.h"

namespace stoker {

/// One pass of one micro-batch through one stage.
struct Action {
  bool is_forward = true;
  int64_t stage = 0;
  int64_t round = 0;
};

/// What one rank of a pipeline does in a step, in order. It has `chunks` stages: that of its own number, and then every
/// `rank.size`-th. Each stage takes the rounds in order in both passes, so every schedule adds up the same bits. On a
/// single rank, each round's backward pass follows its forward pass.
std::vector<Action> timetable(PipelineSchedule schedule, Group::Place rank, int64_t chunks, int64_t rounds);

/// The time that a rank waits for the others, as a multiple of the time that it works, if all stages take equally long.
double bubble(int64_t ranks, int64_t chunks, int64_t rounds);

}  // namespace stoker
