#include "stoker/trainer/run_keeper.h"

#include "stoker/formats/yaml.h"
#include "stoker/trainer/announce.h"
#include "stoker/trainer/continuation.h"
#include "stoker/trainer/origin.h"

namespace stoker {

RunKeeper::RunKeeper(const Recipe& recipe, const Registry& registry, const RunOptions& options)
    : recipe_(recipe),
      options_(options),
      folder_(options.folder),
      starts_over_(options.fresh && (options.launch_id.empty() || folder_.note("fresh_launch") != options.launch_id)) {
  if (options.from) check_branchable(recipe_of(*options.from, registry), recipe, options.from->folder());
  if (starts_over_) return;

  // The checkpoint's copy of the recipe comes first: recipe.yaml is the very file that a user might have edited.
  checkpoint_ = CheckpointFolder(folder_.path()).newest();
  if (checkpoint_) {
    earlier_recipe_ = recipe_of(*checkpoint_, registry);
  } else if (const fs::path file = folder_.path() / RunFolder::kRecipeFile; fs::exists(file)) {
    earlier_recipe_ = Recipe::read(read_yaml(file), registry);
  } else {
    return;
  }
  if (options.from && folder_.note("from") != options.from->fingerprint()) {
    throw InputError("{} holds a run that did not start from {}; choose another --out, or add --fresh",
                     folder_.path().string(), options.from->folder().string());
  }
  check_resumable(*earlier_recipe_, recipe, folder_.path());
}

Json RunKeeper::saved_schema() const {
  const std::optional<Checkpoint>& checkpoint = checkpoint_ ? checkpoint_ : options_.from;
  return checkpoint ? checkpoint->state().at("schema") : Json();
}

StartingPoint RunKeeper::starting_point(const BatchPlan& plan) const {
  if (earlier_recipe_) check_duration(*earlier_recipe_, recipe_, plan, folder_.path());
  if (checkpoint_) return {checkpoint_};
  if (options_.from) return {options_.from, /*is_branch=*/true};
  if (!folder_.note("from").is_null() && !starts_over_) {
    throw InputError("{} is a branch that has no checkpoint of its own yet; repeat its --from",
                     folder_.path().string());
  }
  if (const auto& from = recipe_.init.from)
    return {.weights = recipe_.source.at("init.from").blame([&] { return origin::weights(*from); })};
  return {};
}

std::optional<Outcome> RunKeeper::earlier_outcome(const Trainer& trainer) const {
  const std::string duration = recipe_.train.duration.str();
  if (trainer.is_finished() && !checkpoint_) {
    recipe_.source.at("train.duration")
        .fail(
            fmt::format("must reach beyond step {}, where the run starts; got {}", trainer.position().steps, duration));
  }
  if (trainer.is_finished()) return trainer.outcome(Outcome::Ending::kAlreadyFinished);
  const Json end = folder_.note("finished");
  if (!earlier_recipe_ || end.is_null() || end.at("duration") != duration) return std::nullopt;
  return Outcome{Outcome::Ending::kAlreadyFinished, end.at("step"), "already " + end.at("summary").get<std::string>()};
}

void RunKeeper::begin(const Trainer& trainer, const StartingPoint& start) {
  if (starts_over_ && RunFolder::holds_run(folder_.path()))
    log::info("moved the old run to {}", folder_.move_aside().string());
  if (starts_over_ && !options_.launch_id.empty()) folder_.set_note("fresh_launch", options_.launch_id);
  if (options_.from) folder_.set_note("from", options_.from->fingerprint());
  folder_.set_note("finished", nullptr);
  folder_.begin(to_yaml(recipe_.write()));
  log_file_.open(folder_.path() / RunFolder::kLogFile);

  announce(trainer);
  if (start.checkpoint) {
    log::info("{} from {}", start.is_branch ? "branching off" : "resuming", start.checkpoint->folder().string());
  } else if (start.weights) {
    log::info("starting from the weights in {}", start.weights->string());
  } else if (earlier_recipe_) {
    log::info("starting again from step 0, since the run has no checkpoint");
  }
}

Json RunKeeper::shortage() const { return starts_over_ ? Json() : folder_.note("shortage"); }

void RunKeeper::note_shortage(const Trainer& trainer) {
  folder_.set_note("shortage", trainer.micro_batch_note(/*divisor=*/2));
}

void RunKeeper::end(const Outcome& outcome) {
  // A run that saves no last checkpoint leaves a note instead.
  if (outcome.ending == Outcome::Ending::kFinished && !recipe_.checkpoint.every) {
    folder_.set_note(
        "finished", {{"duration", recipe_.train.duration.str()}, {"step", outcome.step}, {"summary", outcome.summary}});
  }
  log::write(log::Level::kFileOnly, outcome.summary);
}

}  // namespace stoker
