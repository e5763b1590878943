#include "stoker/engine/pipeline_evaluator.h"

#include <algorithm>
#include <limits>

namespace stoker {

PipelineEvaluator::PipelineEvaluator(const ModelState& state, const StageRunner& runner, const Task& task)
    : state_(state),
      runner_(runner),
      task_(TaskEvaluator::of(task)),
      p2p_(state.mesh().pipeline, state.parameters().device()) {
  const Stages& stages = state.stages();
  for (int64_t stage = 1; stage < std::min(stages.count(), state.mesh().pipeline.size() + 1); ++stage)
    p2p_.connect({stages.rank_of_stage(stage - 1), stages.rank_of_stage(stage)});
}

std::vector<Scores> PipelineEvaluator::run(const Batch& batch) {
  const Scoped policy(runner_.policy());
  std::vector<Scores> scores;
  forward(batch, {.mesh = state_.mesh()}, [&](const Tensors& outputs) {
    scores.emplace_back(runner_.score(outputs, batch)).per_sample = task_.eval_step(outputs, batch);
  });
  scores.push_back(task_.generate(state_.model(), across_ranks(), batch));
  return scores;
}

void PipelineEvaluator::forward(const Batch& batch, nn::ForwardContext context,
                                const std::function<void(const Tensors&)>& use) {
  const Range blocks = state_.model().all_blocks();
  StageRunner::Inputs inputs = runner_.prepare(batch, std::move(context));
  run_blocks(blocks, std::move(inputs.activations), [&](int64_t block, const Tensors& activations) {
    Tensors outputs = runner_.forward({block, block + 1}, activations, inputs.context);
    if (block + 1 < blocks.end) return outputs;
    use(outputs);
    return Tensors();
  });
}

/// Generation chooses its own precision, so it runs the blocks directly.
BlockRunner PipelineEvaluator::across_ranks() {
  return [this](Range blocks, Tensors first, nn::ForwardContext context) {
    context.mesh = state_.mesh();
    Tensors outputs = run_blocks(blocks, std::move(first), [&](int64_t block, const Tensors& activations) {
      return state_.model().block(block).forward(activations, context);
    });
    return broadcast(std::move(outputs), state_.stages().rank_of_block(blocks.end - 1));
  };
}

void PipelineEvaluator::finish() {
  wait_for_turn(std::numeric_limits<int64_t>::max());
  p2p_.flush();
}

Tensors PipelineEvaluator::run_blocks(Range blocks, Tensors activations, const BlockCall& call) {
  const int64_t own = state_.mesh().pipeline.rank();
  int64_t sender = state_.stages().rank_of_block(blocks.begin);
  for (int64_t block = blocks.begin; block < blocks.end; ++block) {
    wait_for_turn(block);
    const int64_t holder = state_.stages().rank_of_block(block);
    if (sender != holder && own == sender) p2p_.send(std::exchange(activations, {}), {holder});
    if (sender != holder && own == holder) activations = p2p_.receive({sender});
    if (own == holder)
      activations = state_.data_parallel().run_forward({block}, [&] { return call(block, activations); });
    sender = holder;
  }
  return activations;
}

Tensors PipelineEvaluator::broadcast(Tensors tensors, int64_t owner) {
  const Group& ranks = state_.mesh().pipeline;
  if (ranks.rank() != owner) return p2p_.receive({owner});
  for (int64_t rank = 0; rank < ranks.size(); ++rank) {
    if (rank != owner) p2p_.send(tensors, {rank});
  }
  return tensors;
}

/// Under ZeRO 3 the data ranks all-gather each block together, but they may have reached different blocks, because
/// their translations differ in length. So the earliest block that any rank waits for goes first, and the others send
/// their shards.
void PipelineEvaluator::wait_for_turn(int64_t block) {
  while (state_.data_parallel().shards_weights()) {
    const int64_t earliest = state_.mesh().world.reduce(block, [](Json& a, const Json& b) { a = std::min(a, b); });
    if (earliest == block) return;
    if (state_.stages().rank_of_block(earliest) == state_.mesh().pipeline.rank())
      state_.data_parallel().run_forward({earliest}, [] { return Tensors(); });
  }
}

}  // namespace stoker
