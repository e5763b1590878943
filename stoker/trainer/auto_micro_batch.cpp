#include "stoker/trainer/auto_micro_batch.h"

#include <algorithm>
#include <set>

#include "stoker/engine/memory_policy.h"
#include "stoker/planner/estimator.h"

namespace stoker {
namespace {

/// Estimates the largest micro-batch size that fits. Ranks that split a model cannot find it by trial, because a rank
/// that runs out of memory would leave the others waiting in a collective.
int64_t estimate_micro_batch_size(const Setup& setup) {
  const Engine& engine = setup.engine;
  const int64_t limit = engine.memory().budget().bytes();
  ParallelOptions parallel = setup.recipe.parallel;
  parallel.data = engine.mesh().data.size();
  const int64_t own = Estimator(setup.recipe, *setup.data).automatic_micro_batch_size(parallel, limit);
  if (own == 0) {
    throw OptionError("micro_batch_size", "is auto, but even one sample does not fit {}. {}",
                      engine.memory().budget().str(), engine.memory().budget().remedies(1));
  }
  return std::ranges::min(engine.group().gather(own));
}

}  // namespace

Json micro_batch_note(const Setup& setup, int64_t divisor) {
  const std::optional<int64_t> size = setup.engine.memory().micro_batch_size();
  if (!size || !setup.recipe.train.engine.micro_batch_size.is_auto) return nullptr;
  const Source recipe{setup.recipe.write(), ""};
  Json settings = {{"ranks", setup.engine.group().size()}, {"gpu", !setup.engine.device().is_cpu()}};
  for (const char* key :
       {"parallel.zero", "parallel.tensor", "parallel.pipeline", "parallel.schedule", "parallel.stages",
        "train.memory_limit", "train.recompute", "train.precision", "train.kernels"})
    settings[key] = recipe.at(key).value.str();
  // Older checkpoints lack these two, and their notes must still match.
  if (setup.recipe.parallel.sequence > 1) settings["parallel.sequence"] = setup.recipe.parallel.sequence;
  if (setup.engine.parameters().offloads()) settings["parallel.offload"] = true;
  return {{"size", std::max<int64_t>(1, *size / divisor)}, {"settings", settings.dump()}};
}

void choose_micro_batch_size(Setup& setup, const BatchPlan& plan, const std::vector<Json>& notes) {
  Engine& engine = setup.engine;
  MemoryPolicy& memory = engine.memory();
  memory.set_micro_batch_size(plan.batch_size);
  const Json settings = micro_batch_note(setup)["settings"];
  std::set<int64_t> sizes;
  for (const Json& note : notes) {
    if (note.is_object() && note.at("settings") == settings) sizes.insert(note.at("size").get<int64_t>());
  }
  if (!sizes.empty()) {
    memory.set_micro_batch_size(*sizes.begin());
    return;
  }
  const Source section = setup.recipe.source.at("train");
  if (engine.splits_model()) {
    memory.set_micro_batch_size(section.blame([&] { return estimate_micro_batch_size(setup); }));
    return;
  }
  const Batch share =
      setup.data->for_training()->load(plan.slots(plan.longest_batch_step(), {0, engine.group().size()}));
  // Several ranks also hold the next step's batch.
  const int64_t waiting = setup.recipe.loader.depth(engine.device()) + (engine.group().size() > 1 ? 1 : 0);
  section.blame([&] { engine.probe_micro_batch_size(share, waiting * share.bytes()); });
  // If the batch with the most tokens fits whole, so does one that has more samples but no more tokens.
  if (setup.recipe.train.batch_size.in_tokens && memory.micro_batch_size() == share.size())
    memory.set_micro_batch_size(plan.batch_size);
}

}  // namespace stoker
