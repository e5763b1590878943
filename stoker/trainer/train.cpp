#include "stoker/trainer/train.h"

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/yaml.h"
#include "stoker/trainer/continuation.h"
#include "stoker/trainer/run_folder.h"
#include "stoker/trainer/saved_run.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

/// What a folder already holds of a run.
struct History {
  std::optional<Checkpoint> checkpoint;
  std::optional<Recipe> recipe;
};

History read_history(const RunFolder& folder, const Registry& registry) {
  History history{CheckpointFolder(folder.path()).newest()};
  // The checkpoint's copy comes first: recipe.yaml is the very file that a user might have edited.
  if (history.checkpoint) {
    history.recipe = recipe_of(*history.checkpoint, registry);
  } else if (const fs::path file = folder.path() / RunFolder::kRecipeFile; fs::exists(file)) {
    history.recipe = Recipe::read(read_yaml(file), registry);
  }
  return history;
}

void announce(const Trainer& trainer) {
  const Setup& setup = trainer.setup();
  const Recipe& recipe = setup.recipe;
  const Duration& duration = recipe.train.duration;
  const EngineOptions& engine = recipe.train.engine;
  const bool tuned = engine.kernels == kernels::Backend::kTuned && engine.precision != Precision::kFp64;
  log::info("data: {}, {} samples to train on and {} to evaluate", recipe.data.name(),
            format_count(trainer.plan().samples), format_count(setup.data->for_evaluation(Split::kEval)->size()));
  log::info("model: {}, {} parameters, on {} CPU threads with {} kernels", recipe.model.name(),
            format_count(setup.engine.parameters().count()), at::get_num_threads(),
            tuned ? kernels::instruction_set() : "ATen's");
  const bool counts_steps = !duration.is_time() && duration.unit != Duration::Unit::kSteps;
  log::info("training: {}{} with {} at batch size {}", duration.str(),
            counts_steps ? fmt::format(" ({} steps)", format_count(trainer.plan().steps_in(duration))) : "",
            recipe.optimizer.name(), recipe.train.batch_size);
}

/// Puts the trainer where the run is to go on from, and says where that is.
std::string position(Trainer& trainer, const History& history, const RunOptions& options) {
  const Setup& setup = trainer.setup();
  if (history.checkpoint) {
    trainer.resume(*history.checkpoint);
    return "resuming from " + history.checkpoint->folder().string();
  }
  if (options.from) {
    trainer.branch(*options.from);
    if (trainer.is_finished()) {
      setup.recipe.source.at("train.duration")
          .fail(fmt::format("must reach beyond step {}, where --from starts; got {}", options.from->step(),
                            setup.recipe.train.duration.str()));
    }
    return "branching off from " + options.from->folder().string();
  }
  if (const auto& from = setup.recipe.init.from) {
    const fs::path weights = setup.recipe.source.at("init.from").blame([&] { return find_weights(*from); });
    setup.load_weights(weights);
    return "starting from the weights in " + weights.string();
  }
  return history.recipe ? "starting again from step 0, since the run has no checkpoint" : "";
}

}  // namespace

fs::path default_run_folder(const Recipe& recipe, const std::optional<Checkpoint>& from) {
  Crc32c hash;
  hash.add(recipe.write(Selection::kIdentity).str()).add(from ? from->fingerprint() : "");
  return fs::path("runs") / fmt::format("{}-{}", recipe.name, hash.hex());
}

Outcome train(const Recipe& recipe, const Registry& registry, const RunOptions& options) {
  RunFolder folder(options.folder);
  log::FileCopy log_file;
  const History history = options.fresh ? History() : read_history(folder, registry);
  const Json origin = options.from ? Json(options.from->fingerprint()) : Json();
  if (options.from) check_branchable(recipe_of(*options.from, registry), recipe, options.from->folder());
  if (history.recipe) {
    if (options.from && folder.note("from") != origin) {
      throw InputError("{} holds a run that did not start from {}; choose another --out, or add --fresh",
                       folder.path().string(), options.from->folder().string());
    }
    check_resumable(*history.recipe, recipe, folder.path());
  }

  Setup setup(recipe);
  Trainer trainer(setup, folder.path());
  if (history.recipe) check_duration(*history.recipe, recipe, trainer.plan(), folder.path());
  const std::string start = position(trainer, history, options);
  if (trainer.is_finished()) return trainer.outcome(Outcome::Ending::kAlreadyFinished);
  // A run that saves no last checkpoint leaves a note instead.
  if (const Json end = folder.note("finished");
      history.recipe && end.is_object() && end["duration"] == recipe.train.duration.str()) {
    return {Outcome::Ending::kAlreadyFinished, end["step"], "already " + end["summary"].get<std::string>()};
  }

  std::optional<SignalCatcher> signals;
  if (options.catch_signals) signals.emplace();
  if (options.fresh && RunFolder::holds_run(folder.path()))
    log::info("moved the old run to {}", folder.move_aside().string());
  if (options.from) folder.set_note("from", origin);
  folder.set_note("finished", nullptr);
  folder.begin(to_yaml(recipe.write()));
  log_file.open(folder.path() / RunFolder::kLogFile);
  announce(trainer);
  if (!start.empty()) log::info("{}", start);

  try {
    const Outcome outcome = trainer.run(options.stop_at);
    if (outcome.ending == Outcome::Ending::kFinished && !recipe.checkpoint.every) {
      folder.set_note(
          "finished",
          {{"duration", recipe.train.duration.str()}, {"step", outcome.step}, {"summary", outcome.summary}});
    }
    log::write(log::Level::kFileOnly, outcome.summary);
    return outcome;
  } catch (const std::exception& error) {
    log::write(log::Level::kFileOnly, fmt::format("error: {}", error.what()));
    throw;
  }
}

}  // namespace stoker
