#include "stoker/engine/pipeline_trainer.h"

#include <algorithm>
#include <map>

#include "stoker/nn/subgraph.h"

namespace stoker {
namespace {

Tensors gradients_of(const Tensors& leaves) {
  Tensors gradients;
  for (const at::Tensor& leaf : leaves) gradients.push_back(leaf.defined() ? leaf.grad() : at::Tensor());
  return gradients;
}

std::optional<int64_t> if_among(int64_t block, Range blocks) {
  return blocks.contains(block) ? std::optional(block) : std::nullopt;
}

}  // namespace

Batch PipelineTrainer::Step::samples_of(int64_t micro_batch) const {
  const int64_t first = micro_batch * micro_batches.front().own.size();  // Only the last one can be smaller.
  return batch.slice(first, first + micro_batches[static_cast<size_t>(micro_batch)].own.size());
}

nn::ForwardContext PipelineTrainer::Step::context_of(int64_t micro_batch, const Mesh& mesh) const {
  const auto& [all, own] = micro_batches[static_cast<size_t>(micro_batch)];
  return {random, own.begin, all.size(), mesh, needs_every_row};
}

PipelineTrainer::PipelineTrainer(const ModelState& state, const StageRunner& runner, PipelineSchedule schedule)
    : state_(state),
      runner_(runner),
      schedule_(schedule),
      has_collective_layer_(std::ranges::any_of(
          state.model().blocks(), [](const Model::Block& block) { return nn::has_collective_layer(*block.module); })),
      p2p_(state.mesh().pipeline, state.parameters().device()) {
  for (const ParameterStore::Bucket& bucket : state.parameters().buckets())
    bucket.holders().connect(state.parameters().device());
  // In the interleaved schedule, two ranks can both compute while their sends to each other are not yet received. If
  // both then waited for their whole GPU, as CUDA does when it loads a kernel, NCCL's sends would never end.
  if (schedule == PipelineSchedule::kInterleaved) return;
  for (int64_t stage = 1; stage < state.stages().count(); ++stage) {
    p2p_.connect(route(stage - 1, stage));
    p2p_.connect(route(stage, stage - 1));
  }
}

void PipelineTrainer::run(const Step& step, BatchScores& scores, PhaseTimer& timer) {
  const Group& ranks = state_.mesh().pipeline;
  const std::vector<Action> actions = pipeline_schedule(
      schedule_, {ranks.rank(), ranks.size()}, state_.stages().count() / ranks.size(), std::ssize(step.micro_batches));
  std::map<std::pair<int64_t, int64_t>, SavedActivations> saved;
  for (const Action& action : actions) {
    const std::pair key(action.stage, action.micro_batch);
    Tensors received = receive(step, action, timer);
    if (action.is_forward) {
      timer.time(PhaseTimer::kForward, [&] { saved[key] = forward(step, action, std::move(received), scores); });
      continue;
    }
    state_.data_parallel().begin_backward(/*is_last_of_step=*/&action == &actions.back());
    timer.time(PhaseTimer::kBackward,
               [&] { backward(step, action, std::move(received), std::move(saved.extract(key).mapped())); });
    timer.time(PhaseTimer::kCommunication, [&] { state_.data_parallel().finish_backward(); });
  }
  timer.time(PhaseTimer::kCommunication, [&] {
    p2p_.flush();
    all_reduce_tied_gradients();
  });
}

PipelineTrainer::SavedActivations PipelineTrainer::forward(const Step& step, const Action& action, Tensors activations,
                                                           BatchScores& scores) {
  const bool has_work = computes(step, action);
  const nn::ForwardContext context = step.context_of(action.micro_batch, state_.mesh());
  // Stock modules draw from LibTorch's generator. No checkpoint holds its state, so it is seeded for each pass.
  at::manual_seed(step.random.bits(context.first_sample) + static_cast<uint64_t>(action.stage));
  const Batch batch = step.samples_of(action.micro_batch);
  StageRunner::Inputs inputs;
  if (has_work) inputs = runner_.prepare(batch, context);

  DataParallel& data_parallel = state_.data_parallel();
  const Range blocks = state_.stages().blocks(action.stage);
  const int64_t segment_size = data_parallel.shards_weights() ? 1 : blocks.size();
  SavedActivations saved;
  for (int64_t first = blocks.begin; first < blocks.end; first += segment_size) {
    Segment& segment =
        saved.segments.emplace_back(Range{first, first + segment_size}, nn::as_leaves(std::move(activations)));
    activations = segment.outputs = data_parallel.run_forward({first, if_among(segment.blocks.end, blocks)}, [&] {
      if (!has_work) return Tensors();
      Tensors outputs =
          runner_.forward(segment.blocks, first == 0 ? std::move(inputs.activations) : segment.inputs, inputs.context);
      if (segment.blocks.end < state_.model().all_blocks().end) return outputs;
      const Scores result = runner_.score(outputs, batch);
      scores.add(result);
      // Every sequence rank has the whole loss, and their gradients add up.
      const auto copies = static_cast<double>(state_.mesh().sequence.size());
      saved.loss_gradients = loss_gradients(result, step.denominators, step.loss_scale / copies);
      return result.losses;
    });
  }
  if (has_work && action.stage + 1 < state_.stages().count()) send(activations, action.stage, action.stage + 1);
  return saved;
}

void PipelineTrainer::backward(const Step& step, const Action& action, Tensors gradients, SavedActivations saved) {
  if (action.stage + 1 == state_.stages().count()) gradients = std::move(saved.loss_gradients);
  const Range blocks = state_.stages().blocks(action.stage);
  for (; !saved.segments.empty(); saved.segments.pop_back()) {
    const Segment& segment = saved.segments.back();
    state_.data_parallel().run_backward({segment.blocks.begin, if_among(segment.blocks.begin - 1, blocks)},
                                        [&] { runner_.backward(segment.outputs, gradients); });
    gradients = gradients_of(segment.inputs);
  }
  if (computes(step, action) && action.stage > 0) send(gradients, action.stage, action.stage - 1);
}

bool PipelineTrainer::computes(const Step& step, const Action& action) const {
  return has_collective_layer_ || !step.micro_batches[static_cast<size_t>(action.micro_batch)].own.empty();
}

/// Each direction between two stages has a channel of its own.
PointToPoint::Route PipelineTrainer::route(int64_t from_stage, int64_t to_stage) const {
  return {state_.stages().rank_of_stage(from_stage), state_.stages().rank_of_stage(to_stage),
          2 * from_stage + (to_stage > from_stage ? 1 : 0)};
}

void PipelineTrainer::send(const Tensors& tensors, int64_t from_stage, int64_t to_stage) {
  const PointToPoint::Route way = route(from_stage, to_stage);
  p2p_.send(tensors, {way.to, way.channel});
}

Tensors PipelineTrainer::receive(const Step& step, const Action& action, PhaseTimer& timer) {
  const int64_t sender = action.stage + (action.is_forward ? -1 : 1);
  Tensors received;
  if (!computes(step, action) || !Range{0, state_.stages().count()}.contains(sender)) return received;
  const PointToPoint::Route way = route(sender, action.stage);
  timer.time(PhaseTimer::kCommunication, [&] { received = p2p_.receive({way.from, way.channel}); });
  return received;
}

/// Stages that share a weight get the same gradient and so make the same update, and their copies never differ.
void PipelineTrainer::all_reduce_tied_gradients() const {
  for (const ParameterStore::Bucket& bucket : state_.parameters().buckets()) {
    if (bucket.holders().size() > 1) bucket.holders().all_reduce(state_.parameters().owned_gradients(bucket))->wait();
  }
}

}  // namespace stoker
