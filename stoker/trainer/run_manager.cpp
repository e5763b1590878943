#include "stoker/trainer/run_manager.h"

#include "stoker/checkpoint/programs.h"
#include "stoker/data/split_plan.h"
#include "stoker/formats/own_folders.h"
#include "stoker/formats/yaml.h"
#include "stoker/recipe/continuation.h"
#include "stoker/report/run_log.h"
#include "stoker/trainer/announce.h"
#include "stoker/trainer/auto_micro_batch.h"

namespace stoker {

namespace {

/// Returns a suffix for the run's summary that names the best checkpoint and its metrics. It is empty if there is no
/// best checkpoint, or if that is from `last_step`.
std::string describe_best(const fs::path& run, int64_t last_step) {
  const report::RunLog log(run, 1);
  if (log.best_checkpoint.empty() || log.step == last_step) return "";
  Metrics metrics = Metrics::object();
  for (const std::string& name : log.metrics) metrics[name] = log.outcome[name];
  return fmt::format("; eval, predict and export use {}, from step {}: eval {}", log.best_checkpoint, log.step,
                     format_metrics(metrics));
}

}  // namespace

RunManager::RunManager(const Recipe& recipe, const InitialWeights& initial, const Registry& registry,
                       const RunOptions& options)
    : recipe_(recipe),
      initial_(initial),
      options_(options),
      folder_(options.folder),
      starts_over_(options.fresh && (options.launch_id.empty() || folder_.note("fresh_launch") != options.launch_id)) {
  if (options.from) check_branchable(recipe_of(*options.from, registry), recipe, options.from->folder());
  if (starts_over_) return;

  // Prefer the checkpoint's copy of the recipe, because the user may have edited recipe.yaml.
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

Json RunManager::saved_schema() const {
  const std::optional<Checkpoint>& checkpoint = checkpoint_ ? checkpoint_ : options_.from;
  return checkpoint ? checkpoint->state().at("schema") : Json();
}

void RunManager::refuse_selection_on_test(const Json& schema) const {
  if (!recipe_.needs_validation() || eval_source_of(schema) != EvalSource::kTest) return;
  // Format 1 allowed selection on the test split, and a run that began that way must be able to finish.
  if (began_in_format_1(schema) && earlier_recipe_ && earlier_recipe_->needs_validation()) return;
  throw InputError(
      "checkpoint.best, early stopping and the plateau schedule select by evaluation, but this run evaluates on the "
      "test split, which must select nothing. Leave them out, or start a new run with data.holdout=0.1");
}

StartingPoint RunManager::starting_point(const BatchPlan& plan) const {
  if (earlier_recipe_) check_duration(*earlier_recipe_, recipe_, plan, folder_.path());
  if (checkpoint_) return {checkpoint_};
  if (options_.from) return {options_.from, /*is_branch=*/true};
  if (!folder_.note("from").is_null() && !starts_over_) {
    throw InputError("{} is a branch that has no checkpoint of its own yet; repeat its --from",
                     folder_.path().string());
  }
  const Json end = starts_over_ ? Json() : folder_.note("finished");
  if (earlier_recipe_ && !end.is_null() && end.at("duration") == recipe_.train.duration_text())
    return {};  // Nothing will be trained.
  return {.weights = initial_.get()};
}

std::optional<Outcome> RunManager::earlier_outcome(const Trainer& trainer) const {
  const std::string duration = recipe_.train.duration_text();
  if (trainer.is_finished() && !checkpoint_) {
    recipe_.source.at("train.duration")
        .fail(
            fmt::format("must reach beyond step {}, where the run starts; got {}", trainer.position().steps, duration));
  }
  const Json end = folder_.note("finished");
  if (!trainer.is_finished() && (!earlier_recipe_ || end.is_null() || end.at("duration") != duration))
    return std::nullopt;

  constexpr auto kRemedy = "start anew with --fresh or another --out";
  if (!checkpoint_ && folder_.note("data") != trainer.data_fingerprint()) {
    throw InputError("{} holds a finished run {}; {}", folder_.path().string(),
                     folder_.note("data").is_null()
                         ? "that did not record its data, so its result may not be this data's"
                         : "on other data",
                     kRemedy);
  }
  if (has_other_initial_weights()) {
    recipe_.source.at("init.from")
        .fail(fmt::format("has other weights than the finished run in {} started from; {}", folder_.path().string(),
                          kRemedy));
  }
  if (!trainer.is_finished())
    return Outcome{Outcome::Ending::kAlreadyFinished, end.at("step"),
                   "already " + end.at("summary").get<std::string>()};
  Outcome outcome = trainer.outcome(Outcome::Ending::kAlreadyFinished);
  outcome.summary += describe_best(folder_.path(), outcome.step);
  return outcome;
}

void RunManager::begin(const Trainer& trainer, const StartingPoint& start) {
  Value written = recipe_.write();
  const std::map<std::string, std::string> programs = collect_programs(written);  // They may be in the old run.
  if (starts_over_ && is_run_folder(folder_.path()))
    log::info("moved the old run to {}", folder_.move_aside().string());
  if (starts_over_ && !options_.launch_id.empty()) folder_.set_note("fresh_launch", options_.launch_id);
  if (options_.from) folder_.set_note("from", options_.from->fingerprint());
  if (!start.checkpoint) {
    const Json weights = start.weights ? Json(start.weights->fingerprint()) : Json();
    const bool has_other_weights = folder_.note("initial_weights") != weights;
    if (has_other_weights || folder_.note("data") != trainer.data_fingerprint()) set_aside_stale_bests();
    if (const fs::path base = folder_.path() / kBaseFolder; has_other_weights && fs::exists(fs::symlink_status(base)))
      CheckpointFolder::set_aside(base, "the run starts again from other weights");
    folder_.set_note("initial_weights", weights);
    folder_.set_note("inherited", recipe_.inherited);
  }
  if (!began_in_format_1(trainer.setup().schema)) folder_.set_note("data", trainer.data_fingerprint());
  folder_.set_note("finished", nullptr);
  folder_.set_note("paused", nullptr);
  folder_.begin(to_yaml(written), programs);
  if (recipe_.lora && start.weights) start.weights->keep_as_base_of(folder_.path());
  log_file_.open(folder_.path() / RunFolder::kLogFile);

  announce(trainer);
  if (start.checkpoint) {
    log::info("{} from {}", start.is_branch ? "branching off" : "resuming", start.checkpoint->folder().string());
  } else if (start.weights) {
    log::info("starting from the weights in {}", start.weights->weights_path().string());
  } else if (earlier_recipe_) {
    log::info("starting again from step 0, since the run has no checkpoint");
  }
}

bool RunManager::has_other_initial_weights() const {
  const std::optional<Location>& from = recipe_.init.from;
  // `stoker train RUN` refers to the existing run, so it does not matter what `init.from` points to now.
  const bool is_own_recipe =
      recipe_.source.at("init.from").value.origin.folder == resolve_path(folder_.path().string());
  if (!from || from->is_on_hub() || is_own_recipe || folder_.note("initial_weights").is_null()) return false;
  try {
    const std::optional<Pretrained>& weights = initial_.get();
    return weights && folder_.note("initial_weights") != weights->fingerprint();
  } catch (const InputError&) {
    return false;
  }
}

void RunManager::set_aside_stale_bests() const {
  const fs::path checkpoints = CheckpointFolder(folder_.path()).path();
  if (!fs::exists(checkpoints)) return;
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(checkpoints), {})) {
    if (path.filename().string().starts_with(CheckpointFolder::best_name("")))
      CheckpointFolder::set_aside(path, "the run starts again, on other data or from other weights");
  }
}

Json RunManager::out_of_memory_note() const { return starts_over_ ? Json() : folder_.note("shortage"); }

bool RunManager::note_out_of_memory(const fs::path& folder, const Setup& setup) {
  return RunFolder::set_note_in(folder, "shortage", micro_batch_note(setup, /*divisor=*/2));
}

void RunManager::end(Outcome& outcome) {
  outcome.summary += describe_best(folder_.path(), outcome.step);
  if (outcome.ending == Outcome::Ending::kStopped)
    folder_.set_note("paused", {{"step", outcome.step}, {"cooldown", outcome.cooldown}});
  if (!outcome.cooldown.is_null()) outcome.summary += "\nafter a cooldown: eval " + format_metrics(outcome.cooldown);
  // A run that saves no final checkpoint records in run.json that it has finished.
  if (outcome.ending == Outcome::Ending::kFinished && !recipe_.checkpoint.every) {
    folder_.set_note(
        "finished",
        {{"duration", recipe_.train.duration_text()}, {"step", outcome.step}, {"summary", outcome.summary}});
  }
  log::write(log::Level::kFileOnly, outcome.summary);
}

}  // namespace stoker
