#pragma once

#include <vector>

#include "stoker/comm/point_to_point.h"
#include "stoker/engine/model_state.h"
#include "stoker/engine/stage_runner.h"
#include "stoker/tasks/evaluator.h"

namespace stoker {

/// Runs forward passes without gradients, for evaluation and generation. They need no schedule: every rank of the
/// pipeline walks through the same blocks, and runs those that it holds. All functions are collectives.
class PipelineEvaluator {
 public:
  /// The arguments must outlive the evaluator.
  PipelineEvaluator(const ModelState& state, const StageRunner& runner, const Task& task);

  /// Returns the scores from `Task::score` and from the task's `TaskEvaluator`. They are complete on the last stage's
  /// rank.
  std::vector<Scores> run(const Batch& batch);
  /// Runs the whole model with this `context`, and calls `use` with its outputs on the last stage's rank.
  void forward(const Batch& batch, nn::ForwardContext context, const std::function<void(const Tensors&)>& use);
  /// Returns a runner for generation, which may only be used while the evaluator exists.
  BlockRunner across_ranks();
  /// Call this after each rank's share of a batch, even an empty one.
  void finish();

 private:
  using BlockCall = std::function<Tensors(int64_t block, const Tensors& activations)>;

  /// Calls `call` for each block on the rank that holds it. The result is on the rank that holds the last block.
  Tensors run_blocks(Range blocks, Tensors activations, const BlockCall& call);
  /// Sends `tensors` from the pipeline's rank `owner` to its other ranks.
  Tensors broadcast(Tensors tensors, int64_t owner);
  void wait_for_turn(int64_t block);

  const ModelState& state_;
  const StageRunner& runner_;
  const TaskEvaluator& task_;
  PointToPoint p2p_;
};

}  // namespace stoker
