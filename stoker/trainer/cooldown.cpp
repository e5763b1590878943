#include "stoker/trainer/cooldown.h"

#include "stoker/runtime/threads.h"
#include "stoker/trainer/signals.h"

namespace stoker {

Metrics cool_down(Setup& setup, const Trainer& trainer) {
  if (!setup.recipe.train.eval_every || trainer.duration().is_time()) return nullptr;
  Engine& engine = setup.engine;
  const int64_t done = trainer.position().steps;
  const int64_t left = trainer.plan().steps_in(trainer.duration()) - done;
  const int64_t steps = std::min(left, ceil_div(done, 4));
  const int64_t updates = engine.updates();

  const auto is_signalled = [] { return SignalCatcher::caught() != 0; };
  Loader loader(setup.data->for_training(), trainer.plan(), setup.recipe.loader, {done, done + steps},
                {engine.partition(), engine.device()});
  for (int64_t i = 0; i < steps; ++i) {
    if (std::ranges::count(engine.group().gather(is_signalled()), Json(true)) > 0) return nullptr;
    // Each step takes the rate from the middle of its share of the remaining steps.
    engine.train(loader.next(), done + i, trainer.schedule().rate(updates + (2 * i + 1) * left / (2 * steps)));
  }

  std::optional<Evaluation> evaluation;
  engine.with_final_weights([&] { evaluation = setup.evaluate(Split::kEval, {is_signalled, [] { throw; }}); });
  return evaluation ? setup.task->metrics(evaluation->totals) : Metrics();
}

}  // namespace stoker
