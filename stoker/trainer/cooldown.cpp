#include "stoker/trainer/cooldown.h"

#include "stoker/base/log.h"
#include "stoker/runtime/threads.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

Metrics skip(const Group& group, std::string_view reason) {
  if (group.is_leader()) log::warn("there is no cooldown, because {}", reason);
  return nullptr;
}

/// Returns nothing if the batch cannot be loaded. The run itself reports that when it continues, because only then can
/// its checkpoint record which file the user may replace.
std::optional<Batch> try_to_load(Loader& loader) {
  try {
    return loader.next();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

Metrics cool_down(Setup& setup, const Trainer& trainer) {
  Engine& engine = setup.engine;
  const Group& group = engine.group();
  const int64_t done = trainer.position().steps;
  if (!setup.recipe.train.eval_every) return skip(group, "the run has no evaluations");
  if (trainer.duration().is_time()) return skip(group, "train.duration is a time");
  if (done == 0) return skip(group, "the run has not trained yet");
  const int64_t left = trainer.plan().steps_in(trainer.duration()) - done;
  const int64_t steps = std::min(left, ceil_div(done, 4));
  const int64_t updates = engine.updates();

  const auto on_any_rank = [&](bool flag) { return std::ranges::count(group.gather(flag), Json(true)) > 0; };
  const auto is_signalled = [] { return SignalCatcher::caught() != 0; };
  Loader loader(setup.data->for_training(), trainer.plan(), setup.recipe.loader, {done, done + steps},
                {engine.partition(), engine.device()});
  for (int64_t i = 0; i < steps; ++i) {
    if (on_any_rank(is_signalled())) return nullptr;
    std::optional<Batch> batch = try_to_load(loader);
    if (on_any_rank(!batch) || !batch) return skip(group, "a batch cannot be loaded; continue the run to see why");
    // Each step takes the rate from the middle of its share of the remaining steps.
    engine.train(*batch, done + i, trainer.schedule().rate(updates + (2 * i + 1) * left / (2 * steps)));
  }

  std::optional<Evaluation> evaluation;
  engine.with_final_weights([&] { evaluation = setup.evaluate(Split::kEval, {is_signalled, [] { throw; }}); });
  return evaluation ? setup.task->metrics(evaluation->totals) : Metrics();
}

}  // namespace stoker
