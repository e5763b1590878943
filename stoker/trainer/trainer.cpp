#include "stoker/trainer/trainer.h"

#include <cmath>

#include "stoker/base/text.h"
#include "stoker/formats/yaml.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

/// A diverged run is noticed within this many steps, however rarely it logs.
constexpr size_t kMostUncollectedSteps = 50;

BatchPlan plan_batches(const Recipe& recipe, int64_t samples) {
  const BatchPlan plan{samples, recipe.train.batch_size, recipe.loader.shuffle, recipe.loader.drop_last,
                       static_cast<uint64_t>(recipe.seed)};
  if (plan.steps_per_epoch() == 0) {
    recipe.source.at("train.batch_size")
        .fail(fmt::format("must be at most the {} training samples while loader.drop_last is on; got {}", samples,
                          plan.batch_size));
  }
  return plan;
}

std::vector<std::string> evaluation_metrics(const Setup& setup) {
  return setup.recipe.train.eval_every ? setup.task->metric_names() : std::vector<std::string>();
}

bool is_signalled() { return SignalCatcher::caught() != 0; }

NamedTensors copy_to_host(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.detach().to(at::kCPU, /*non_blocking=*/false, /*copy=*/true);
  return tensors;
}

}  // namespace

Trainer::Trainer(Setup& setup, const fs::path& folder)
    : setup_(setup),
      dataset_(setup.data->for_training()),
      plan_(plan_batches(setup.recipe, dataset_->size())),
      schedule_(setup.recipe.schedule.build(
          {setup.engine.optimizer().base_lr(), plan_, setup.recipe.train.duration, evaluation_metrics(setup)})),
      hooks_(setup.recipe, {folder, evaluation_metrics(setup)}),
      checkpoints_(folder),
      identity_{
          {"recipe", to_yaml(setup.recipe.write())}, {"schema", setup.schema}, {"data", setup.data->fingerprint()}} {}

Outcome Trainer::run(const std::optional<Duration>& stop_at) {
  seconds_before_start_ = position().seconds;
  since_start_.restart();
  checkpoints_.tidy(position().steps);
  Loader loader(dataset_, plan_, setup_.recipe.loader, position().steps);
  for (const auto& hook : hooks_) hook->on_start(*this);
  if (has_unsaved_work_) save(/*as_step=*/true);  // A branch, which could not otherwise be resumed alone.

  const auto is_at_stop = [&] {
    Position here = position();
    here.seconds -= seconds_before_start_;
    return stop_at && stop_at->reached(here);
  };
  catch_up();
  while (!is_at_end() && !is_signalled() && !is_at_stop()) {
    step(loader);
    catch_up();
  }

  Outcome::Ending ending = Outcome::Ending::kFinished;
  if (!is_finished()) {
    ending = is_signalled() ? Outcome::Ending::kSignalled : Outcome::Ending::kStopped;
    pause(/*with_report=*/ending == Outcome::Ending::kStopped);
  }
  checkpoints_.wait();
  for (const auto& hook : hooks_) hook->on_end(*this);
  return outcome(ending);
}

void Trainer::step(Loader& loader) {
  const Stopwatch watch;
  reset_peak_memory();
  progress_.lr = schedule_->rate(setup_.engine.updates());
  Tally tally = setup_.engine.train(loader.next(), position().steps, progress_.lr);
  uncollected_.emplace_back(std::move(tally),
                            Stretch{.seconds = watch.seconds(), .peak_memory_bytes = memory_use().peak});

  progress_.now = plan_.position(position().steps + 1);
  progress_.now.seconds = elapsed();
  has_unsaved_work_ = true;
  if (uncollected_.size() == kMostUncollectedSteps) collect();
  for (const auto& hook : hooks_) hook->on_step(*this);
}

/// Does whatever is due. What is due follows from `progress_` alone, so after a resume this finishes what an
/// interruption cut short, and repeats nothing.
void Trainer::catch_up() {
  const bool was_at_end = is_at_end();
  report_due();
  if (is_at_end() && !was_at_end) report_due();  // That evaluation made this the last step.

  const auto& every = setup_.recipe.checkpoint.every;
  const bool as_step = every && has_unsaved_work_ && (is_at_end() || is_due(every, progress_.saved));
  if (as_step || !names_to_save_.empty()) save(as_step);
  checkpoints_.poll();
}

void Trainer::report_due() {
  const TrainOptions& options = setup_.recipe.train;
  if (is_due(options.log_every, progress_.logged)) {
    collect();
    report(Record::Kind::kSteps, std::exchange(progress_.since_logged, {}));
    progress_.logged = position();
  }
  if (position().steps % plan_.steps_per_epoch() == 0 || is_at_end()) {
    collect();
    report(Record::Kind::kEpoch, std::exchange(progress_.this_epoch, {}));
  }
  if (is_due(options.eval_every, progress_.evaluated)) evaluate();
}

/// Reads back the results of the latest steps. This is the only place where training waits for the device.
void Trainer::collect() {
  if (uncollected_.empty()) return;
  const Stopwatch waiting;
  progress_.gradient_norm = setup_.engine.gradient_norm();
  uncollected_.back().second.seconds += waiting.seconds();
  int64_t step = position().steps - std::ssize(uncollected_);
  for (auto& [tally, stretch] : std::exchange(uncollected_, {})) {
    ++step;
    stretch.totals = tally.read();
    if (!std::isfinite(stretch.totals.loss())) fail_diverged("the loss", step);
    progress_.since_logged += stretch;
    progress_.this_epoch += stretch;
  }
  if (!std::isfinite(progress_.gradient_norm)) fail_diverged("the gradient", step);
}

void Trainer::report(Record::Kind kind, const Stretch& stretch, bool interim) {
  if (stretch.totals.samples == 0) return;
  const Record record{
      kind,         position().steps,        epoch(), elapsed(), stretch, setup_.task->metrics(stretch.totals),
      progress_.lr, progress_.gradient_norm, interim};
  has_unsaved_work_ = true;
  for (const auto& hook : hooks_) hook->on_record(*this, record);
}

void Trainer::evaluate(bool interim) {
  collect();
  const std::optional<Stretch> stretch = setup_.evaluate(Split::kEval, is_signalled);
  if (!stretch) return;
  const Metrics metrics = setup_.task->metrics(stretch->totals);
  progress_.evaluated = position();
  progress_.last_evaluation = format_metrics(metrics);
  report(Record::Kind::kEvaluation, *stretch, interim);
  if (!interim) schedule_->observe(metrics, position().steps);
}

/// Saves first, so that the report leaves no trace in the run that continues from here.
void Trainer::pause(bool with_report) {
  if (has_unsaved_work_ || position().steps == 0) save(/*as_step=*/true);
  if (!with_report) return;
  const TrainOptions& options = setup_.recipe.train;
  if (options.log_every) report(Record::Kind::kSteps, progress_.since_logged, /*interim=*/true);
  if (options.eval_every && progress_.evaluated.steps < position().steps) evaluate(/*interim=*/true);
}

void Trainer::save(bool as_step) {
  collect();
  checkpoints_.wait();  // Before copying, so that there is never more than one snapshot in memory.
  Snapshot snapshot{copy_to_host(setup_.model->state()), copy_to_host(setup_.engine.optimizer().state())};
  for (const auto& [name, tensor] : snapshot.model) {
    if (!std::isfinite(tensor.sum().item<double>())) fail_diverged(name, position().steps);
  }
  if (as_step) {
    names_to_save_.push_back(CheckpointFolder::step_name(position().steps));  // Last: a resume relies on the others.
    progress_.saved = position();
    has_unsaved_work_ = false;
  }
  snapshot.state = {{"step", position().steps},
                    {"updates", setup_.engine.updates()},
                    {"progress", progress_},
                    {"schedule", schedule_->state()},
                    {"hooks", hooks_.save()}};
  snapshot.state.update(identity_);
  checkpoints_.save(std::move(snapshot), std::exchange(names_to_save_, {}), setup_.recipe.checkpoint.keep);
}

void Trainer::fail_diverged(const std::string& what, int64_t step) {
  checkpoints_.wait();
  const std::optional<Checkpoint> last = checkpoints_.newest();
  throw Error(
      "training diverged: {} is not finite at step {}. Lower optimizer.lr, or add schedule.warmup or train.clip_norm. "
      "{}",
      what, step,
      last ? fmt::format("To go on from the last good checkpoint, add --from {}", shell_quote(last->folder()))
           : "No checkpoint had been saved yet");
}

void Trainer::resume(const Checkpoint& checkpoint) {
  load(checkpoint);
  load_tensors(SafetensorsReader(checkpoint.folder() / Checkpoint::kOptimizerFile), setup_.engine.optimizer().state());
  schedule_->restore(checkpoint.state().at("schedule"));
  hooks_.restore(checkpoint.state().at("hooks"));
}

void Trainer::branch(const Checkpoint& checkpoint) {
  load(checkpoint);
  // The new options may ask for state that the old ones had no use for, such as momentum. That starts at zero.
  const SafetensorsReader file(checkpoint.folder() / Checkpoint::kOptimizerFile);
  for (const auto& [name, tensor] : setup_.engine.optimizer().state()) {
    if (const TensorEntry* entry = file.find(name)) tensor.copy_(load_tensor(file, *entry));
  }
  progress_ = {.now = position(), .logged = position(), .evaluated = position()};
  has_unsaved_work_ = true;
}

void Trainer::load(const Checkpoint& checkpoint) {
  const Json& state = checkpoint.state();
  if (state.at("data") != identity_["data"]) {
    setup_.recipe.source.at("data.root")
        .fail(
            fmt::format("leads to other samples than {} was trained on; point it at the same data, or start anew with "
                        "--fresh or another --out",
                        checkpoint.folder().string()));
  }
  setup_.load_weights(checkpoint.folder() / Checkpoint::kModelFile);
  setup_.engine.set_updates(state.at("updates"));
  progress_ = state.at("progress");
}

bool Trainer::is_finished() const {
  return is_at_end() && !is_due(setup_.recipe.train.eval_every, progress_.evaluated);
}

bool Trainer::is_at_end() const { return setup_.recipe.train.duration.reached(position()) || hooks_.reason_to_stop(); }

bool Trainer::is_due(const std::optional<Duration>& interval, const Position& last_done) const {
  return interval && last_done.steps < position().steps &&
         (interval->ticks_between(last_done, position()) || is_at_end());
}

Outcome Trainer::outcome(Outcome::Ending ending) const {
  const std::array verbs{"finished", "already finished", "stopped and saved", "interrupted and saved"};
  std::string summary = fmt::format("{} at step {} after {}", verbs.at(static_cast<size_t>(ending)), position().steps,
                                    format_seconds(position().seconds));
  if (const auto reason = hooks_.reason_to_stop()) summary += fmt::format(" ({})", *reason);
  if (progress_.evaluated.steps == position().steps && !progress_.last_evaluation.empty()) {
    summary += ": eval " + progress_.last_evaluation;
  }
  return {ending, position().steps, summary, ending == Outcome::Ending::kSignalled ? SignalCatcher::caught() : 0};
}

}  // namespace stoker
