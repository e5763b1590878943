#include "stoker/engine/executor.h"

#include <algorithm>

#include "stoker/base/trace.h"
#include "stoker/nn/round.h"
#include "stoker/nn/second_pass.h"

namespace stoker {
namespace {

/// Where a round's samples lie in the rank's share.
Range place_in_share(const std::vector<Partition::Round>& rounds, int64_t number) {
  // All rounds but the last are alike.
  return Range{0, rounds[static_cast<size_t>(number)].own.size()}.shifted(number * rounds.front().own.size());
}

Tensors gradients_of(const Tensors& leaves) {
  Tensors gradients;
  for (const at::Tensor& leaf : leaves) gradients.push_back(leaf.defined() ? leaf.grad() : at::Tensor());
  return gradients;
}

std::optional<int64_t> if_among(int64_t block, Range blocks) {
  return blocks.contains(block) ? std::optional(block) : std::nullopt;
}

}  // namespace

Executor::Executor(const Model& model, const Task& task, const Stages& stages, const ParameterStore& parameters,
                   const EngineOptions& options, const ParallelOptions& parallel)
    : model_(model),
      task_(task),
      stages_(stages),
      parameters_(parameters),
      schedule_(parallel.schedule),
      model_joins_ranks_(std::ranges::any_of(model.blocks(),
                                             [](const Model::Block& block) { return nn::joins_ranks(*block.module); })),
      passes_(model, task, options, parameters),
      shards_(model, parameters, parallel.wire),
      reducer_(parameters, parallel),
      post_(mesh().pipeline, parameters.values().device()) {
  for (const ParameterStore::Bucket& bucket : parameters.buckets())
    bucket.holders().connect(parameters.values().device());
}

void Executor::train(const Step& step, Tally& tally) {
  const Group& ranks = mesh().pipeline;
  const std::vector<Action> actions =
      timetable(schedule_, {ranks.rank(), ranks.size()}, stages_.count() / ranks.size(), std::ssize(step.rounds));
  std::map<std::pair<int64_t, int64_t>, Trail> trails;
  for (const Action& action : actions) {
    const std::pair key(action.stage, action.round);
    if (action.is_forward) {
      trails[key] = forward(step, action, tally);
      continue;
    }
    reducer_.begin(/*is_last_pass=*/&action == &actions.back());
    backward(step, action, std::move(trails.extract(key).mapped()), tally.times);
    const trace::Span span("communication", tally.times.communication);
    reducer_.finish();
    shards_.finish();
  }
  const trace::Span span("communication", tally.times.communication);
  post_.flush();
  add_up_ties();
}

Executor::Trail Executor::forward(const Step& step, const Action& action, Tally& tally) {
  const auto& [all, own] = step.rounds[static_cast<size_t>(action.round)];
  const Range place = place_in_share(step.rounds, action.round);
  const Batch part = step.batch.slice(place.begin, place.end);
  const bool works = takes_part(step, action);
  Tensors values;
  if (works && action.stage > 0) {
    values = trace::timed("communication", tally.times.communication,
                          [&] { return post_.receive(link(action.stage - 1, action.stage, /*is_sender=*/false)); });
  }

  const trace::Span span("forward", tally.times.forward);
  const Scoped round(nn::Round{{mesh().data, all.size()}, step.random, own.begin});
  // For stock modules that draw from LibTorch's generator, which no checkpoint holds.
  at::manual_seed(step.random.bits(own.begin) + static_cast<uint64_t>(action.stage));
  const Range blocks = stages_.blocks(action.stage);
  const int64_t leg_size = parameters_.shards_values() ? 1 : blocks.size();
  Trail trail;
  for (int64_t first = blocks.begin; first < blocks.end; first += leg_size) {
    Leg& leg = trail.legs.emplace_back(Range{first, first + leg_size}, nn::as_leaves(std::move(values)));
    shards_.with_weights({first, if_among(leg.blocks.end, blocks)}, [&] {
      if (!works) return;
      leg.outputs = passes_.forward(leg.blocks, first == 0 ? task_.inputs(part) : leg.inputs);
      if (leg.blocks.end < std::ssize(model_.blocks())) {
        leg.outputs = shards_.outlasting(first, std::move(leg.outputs));
        return;
      }
      const Scores scores = passes_.score(leg.outputs, part);
      tally.add(scores);
      leg.outputs = scores.losses;
      trail.gradients = loss_gradients(scores, step.denominators, step.loss_scale);
    });
    values = leg.outputs;
  }
  if (works && action.stage + 1 < stages_.count())
    post_.send(values, link(action.stage, action.stage + 1, /*is_sender=*/true));
  return trail;
}

void Executor::backward(const Step& step, const Action& action, Trail trail, Times& times) {
  const bool works = takes_part(step, action);
  Tensors gradients = std::move(trail.gradients);
  if (works && action.stage + 1 < stages_.count()) {
    gradients = trace::timed("communication", times.communication,
                             [&] { return post_.receive(link(action.stage + 1, action.stage, /*is_sender=*/false)); });
  }

  const trace::Span span("backward", times.backward);
  for (; !trail.legs.empty(); trail.legs.pop_back()) {
    const Leg& leg = trail.legs.back();
    shards_.with_gradients({leg.blocks.begin, if_among(leg.blocks.begin - 1, stages_.blocks(action.stage))},
                           [&] { passes_.backward(leg.outputs, gradients); });
    gradients = gradients_of(leg.inputs);
  }
  if (works && action.stage > 0) post_.send(gradients, link(action.stage, action.stage - 1, /*is_sender=*/true));
}

/// A rank without samples only joins the collectives.
bool Executor::takes_part(const Step& step, const Action& action) const {
  return model_joins_ranks_ || !step.rounds[static_cast<size_t>(action.round)].own.empty();
}

/// Each direction between two stages has a channel of its own. Channel 0 is for evaluations.
Post::Address Executor::link(int64_t from_stage, int64_t to_stage, bool is_sender) const {
  return {stages_.rank_of_stage(is_sender ? to_stage : from_stage), 2 * from_stage + (to_stage > from_stage ? 1 : 0)};
}

/// Stages that share a weight then make the same update, so their copies never differ.
void Executor::add_up_ties() const {
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    if (bucket.holders().size() > 1) bucket.holders().all_reduce(parameters_.owned_gradients(bucket))->wait();
  }
}

}  // namespace stoker
