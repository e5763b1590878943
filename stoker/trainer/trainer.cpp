#include "stoker/trainer/trainer.h"

#include <array>
#include <cmath>
#include <limits>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/trace.h"
#include "stoker/base/unicode.h"
#include "stoker/comm/traffic.h"
#include "stoker/engine/model_state.h"
#include "stoker/formats/yaml.h"
#include "stoker/runtime/allocator.h"
#include "stoker/tasks/evaluator.h"
#include "stoker/trainer/auto_micro_batch.h"
#include "stoker/trainer/data_checks.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

/// A diverged run is noticed within this many steps, however rarely it logs.
constexpr size_t kMostUncollectedSteps = 50;

std::vector<std::string> evaluation_metrics(const Setup& setup) {
  return setup.recipe.train.eval_every ? evaluation_metric_names(*setup.task) : std::vector<std::string>();
}

}  // namespace

Trainer::Trainer(Setup& setup, const fs::path& folder)
    : setup_(setup),
      dataset_(setup.data->for_training()),
      plan_(setup.recipe.plan(*setup.data)),
      duration_(setup.recipe.train.duration_for(plan_)),
      schedule_(setup.recipe.schedule.build(
          {setup.engine.optimizer().base_lr(), plan_, duration_, evaluation_metrics(setup)})),
      hooks_(group().is_leader() ? HookList(setup.recipe, {folder, evaluation_metrics(setup)}) : HookList()),
      checkpoints_(setup.engine, folder, setup.recipe.checkpoint.keep),
      data_fingerprint_(setup.data->fingerprint()),
      agreed_(group()) {
  setup.engine.optimizer().fit_to({.plan = plan_, .duration = duration_});
}

Outcome Trainer::run(const std::optional<Duration>& stop_at, double stop_at_share) {
  const Engine& engine = setup_.engine;
  if (stop_at) plan_.check_unit(*stop_at);
  Loader loader(dataset_, plan_, recipe().loader, {position().steps, std::numeric_limits<int64_t>::max()},
                {engine.partition(), engine.device()});
  next_batch_.reset();
  if (group().is_leader()) checkpoints_.folder().tidy(position().steps);
  for (const auto& hook : hooks_) hook->on_start(*this);
  // Save a new branch at once, so that it can be resumed without the checkpoint that it came from.
  if (has_unsaved_work_) save(SaveAs::kStep);
  if (has_imported_weights_ && recipe().checkpoint.every) {
    save(SaveAs::kAutosave);  // From here on, the run needs nothing from `init.from` but a base for its adapters.
    checkpoints_.folder().wait();
  }

  const auto is_at_stop = [&] {
    Position here = position();
    here.seconds -= seconds_before_start_;
    return (stop_at && stop_at->reached(here)) || share_done() >= stop_at_share;
  };
  setup_.monitor.take();
  run_due_actions();
  while (!is_at_end() && !agreed_.interrupts() && !is_at_stop()) {
    step(loader);
    if (!agreed_.has_failure()) run_due_actions();
  }

  Outcome::Ending ending = Outcome::Ending::kFinished;
  if (!is_finished() || agreed_.has_failure()) {
    ending = agreed_.signal() != 0 ? Outcome::Ending::kSignalled : Outcome::Ending::kStopped;
    pause(/*with_report=*/!agreed_.interrupts());
  }
  checkpoints_.folder().wait();
  if (agreed_.has_failure()) {
    if (position().steps > 0)
      log::info("the run is saved at step {}, and the same command continues it", position().steps);
    agreed_.throw_failure();
  }
  for (const auto& hook : hooks_) hook->on_end(*this);
  return outcome(ending);
}

void Trainer::step(Loader& loader) {
  Engine& engine = setup_.engine;
  const trace::Span span("step");
  const Stopwatch watch;
  reset_peak_memory(engine.device());
  Measurements measured;
  const auto load = [&] {
    return trace::timed("data", measured.times.data, [&] { return LoadedBatch::next_of(loader, *setup_.task); });
  };
  const auto communicate = [&](const auto& work) {
    return trace::timed("communication", measured.times.communication, work);
  };
  LoadedBatch loaded = next_batch_ ? std::move(*next_batch_) : load();
  next_batch_.reset();
  const bool was_counted = loaded.global.has_value();
  if (!was_counted && !communicate([&] { return count_global_batch(loaded); })) return;

  // The step's one exchange between the ranks overlaps its computation, and so has to predict the clock from the last
  // two steps. A recipe's own hooks may ask to stop or to save at this very step, and then the exchange follows them.
  if (group().size() > 1) next_batch_ = load();
  const std::vector<double> counts =
      next_batch_ ? next_batch_->counts(engine.mesh(), loaded.denominators.size()) : std::vector<double>();
  const bool overlaps = was_counted && last_steps_seconds_[0] > 0 && recipe().hooks.empty();
  if (overlaps) {
    const double expected_end = elapsed() + std::ranges::min(last_steps_seconds_);
    agreed_.start(leader_view(std::max(position().seconds, expected_end)), counts);
  }

  const int64_t sent_before = traffic::sent().bytes;
  const Stopwatch training;
  const double lr = schedule_->rate(engine.updates());
  BatchScores scores;
  try {
    scores = engine.train(std::exchange(loaded.batch, {}), position().steps, lr, loaded.global);
  } catch (const std::exception&) {
    if (group().size() > 1 || !engine.is_between_steps())
      throw;  // The state cannot be saved: other ranks are in mid-step, or the weights are partly updated.
    agreed_.note_failure();
    agree();
    return;
  }
  progress_.lr = lr;
  last_steps_seconds_ = {last_steps_seconds_[1], training.seconds()};
  const MemoryUse memory = memory_use(engine.device());
  measured += {{},
               watch.seconds(),
               {},
               setup_.monitor.take(),
               memory.peak,
               memory.live,
               engine.model_state().data_parallel().take_peak_bucket_bytes()};
  measured.sent_bytes = traffic::sent().bytes - sent_before;
  uncollected_.emplace_back(std::move(scores), measured);
  progress_.now = plan_.after(position());
  progress_.now.seconds = elapsed();
  has_unsaved_work_ = true;
  if (uncollected_.size() == kMostUncollectedSteps) collect();
  call_hooks([&](Hook& hook) { hook.on_step(*this); });
  if (!overlaps) agreed_.start(leader_view(position().seconds), counts);
  const std::vector<double> sums = agreed_.finish();
  if (next_batch_) next_batch_->set_global(sums);
  progress_.now.seconds = agreed_.leader().seconds;
}

bool Trainer::count_global_batch(LoadedBatch& loaded) {
  try {
    if (loaded.failure) std::rethrow_exception(loaded.failure);
  } catch (const std::exception&) {
    agreed_.note_failure();
  }
  agree();
  if (agreed_.has_failure()) return false;
  // These are the same sums, in the same order, as those of a batch that was loaded ahead.
  agreed_.start(leader_view(position().seconds), loaded.counts(setup_.engine.mesh(), loaded.denominators.size()));
  loaded.set_global(agreed_.finish());
  return true;
}

Agreement::LeaderView Trainer::leader_view(double seconds) const {
  return {seconds, hooks_.reason_to_stop().has_value(), !names_to_save_.empty()};
}

void Trainer::agree() {
  agreed_.exchange(leader_view(position().seconds));
  progress_.now.seconds = agreed_.leader().seconds;
}

/// Calls every hook even if one of them throws, so that all their states match the checkpoint that is saved next.
void Trainer::call_hooks(const std::function<void(Hook&)>& call) {
  for (const auto& hook : hooks_) {
    try {
      call(*hook);
    } catch (const std::exception&) {
      agreed_.note_failure();
    }
  }
}

/// Logs, evaluates and saves if these are due. That depends only on `progress_`, so after a resume this finishes the
/// work that was interrupted, and repeats nothing.
void Trainer::run_due_actions() {
  const bool was_at_end = is_at_end();
  report_due();
  // If a hook ended the run after that evaluation, the reports for the last step are now due.
  if (is_at_end() && !was_at_end && !agreed_.has_failure()) report_due();

  const auto& every = recipe().checkpoint.every;
  const bool as_step = every && has_unsaved_work_ && (is_at_end() || is_due(every, progress_.saved));
  const bool as_autosave = is_autosave_due();
  if (as_step || as_autosave) {
    save(as_step ? SaveAs::kStep : SaveAs::kAutosave);
  } else if (agreed_.leader().hook_saves) {
    save(SaveAs::kHooksOnly);
  }
  checkpoints_.folder().poll();
}

void Trainer::report_due() {
  const TrainOptions& options = recipe().train;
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

/// Reads back the latest steps' results and sums them over the ranks. This is the only place where the training loop
/// waits for a GPU.
void Trainer::collect() {
  if (uncollected_.empty()) return;
  const Stopwatch waiting;
  const std::optional<double> gradient_norm = setup_.engine.gradient_norm();
  progress_.gradient_norm = gradient_norm ? Json(*gradient_norm) : Json();
  uncollected_.back().second.seconds += waiting.seconds();
  std::vector<Measurements> own;
  for (auto& [scores, measured] : std::exchange(uncollected_, {})) {
    measured.totals = scores.read();
    measured.times.add(scores.timer.read());
    own.push_back(measured);
  }
  int64_t step = position().steps - std::ssize(own);
  for (const Measurements& measured : join_ranks(own, group())) {
    expect_finite(measured.totals.loss(), "the loss", ++step);
    progress_.since_logged += measured;
    progress_.this_epoch += measured;
  }
  expect_finite(gradient_norm.value_or(0), "the gradient", step);
}

Json Trainer::state_at_last_step() const {
  Engine& engine = setup_.engine;
  Json state = {{"lr", progress_.lr}, {"grad_norm", progress_.gradient_norm}};
  state.update(engine.optimizer().readings(engine.updates()));
  if (const LossScale& scale = engine.loss_scale(); scale.is_on())
    state.update({{"loss_scale", scale.value()}, {"skipped_steps", scale.skipped_steps()}});
  if (recipe().train.engine.micro_batch_size.is_auto)
    state["micro_batch_size"] = engine.partition().micro_batch_size.value_or(0);
  return state;
}

void Trainer::report(Record::Kind kind, const Measurements& measured, bool interim, Json review) {
  if (measured.totals.samples == 0) return;
  const Record record{.kind = kind,
                      .step = position().steps,
                      .epoch = epoch(),
                      .elapsed = elapsed(),
                      .measured = measured,
                      .metrics = setup_.task->metrics(measured.totals),
                      .state = kind == Record::Kind::kEvaluation ? Json::object() : state_at_last_step(),
                      .review = std::move(review),
                      .interim = interim};
  has_unsaved_work_ = true;
  call_hooks([&](Hook& hook) { hook.on_record(*this, record); });
  agree();
}

void Trainer::evaluate(bool interim) {
  collect();
  std::optional<Evaluation> measured;
  setup_.engine.with_final_weights([&] {
    measured =
        setup_.evaluate(Split::kEval, {[] { return SignalCatcher::caught() != 0; }, [&] { agreed_.note_failure(); }});
  });
  Metrics metrics;
  try {
    if (measured) metrics = setup_.task->metrics(measured->totals);
  } catch (const std::exception&) {
    agreed_.note_failure();
  }
  agree();
  if (!measured || agreed_.has_failure()) return;
  progress_.evaluated = position();
  progress_.last_evaluation = format_metrics(metrics);
  evaluation_ = metrics;
  evaluation_.update({{"step", position().steps}, {"review", parse_json(dump(measured->review))}});
  report(Record::Kind::kEvaluation, *measured, interim, measured->review);
  if (!interim) schedule_->observe(metrics, position().steps);
}

/// Saves the run and, with `with_report`, logs and evaluates it. Saving comes first, so that this interim report does
/// not affect the resumed run.
void Trainer::pause(bool with_report) {
  const bool has_nothing_to_lose = agreed_.has_failure() && position().steps == 0 && !recipe().init.from;
  if (!has_nothing_to_lose && (has_unsaved_work_ || position().steps == 0 || !agreed_.unreadable_file().empty()))
    save(SaveAs::kStep);
  if (!with_report) return;
  const TrainOptions& options = recipe().train;
  if (options.log_every) report(Record::Kind::kSteps, progress_.since_logged, /*interim=*/true);
  if (options.eval_every && progress_.evaluated.steps < position().steps) evaluate(/*interim=*/true);
}

/// Throws `Diverged` if `value` is not finite. All ranks have the same value, so only rank 0 throws.
void Trainer::expect_finite(double value, const std::string& what, int64_t step) {
  if (std::isfinite(value) || !group().is_leader()) return;
  checkpoints_.folder().wait();
  const std::optional<Checkpoint> last = checkpoints_.folder().newest();
  throw Diverged(
      "training diverged: {} is not finite at step {}. Lower optimizer.lr, or add schedule.warmup or train.clip_norm. "
      "{}",
      what, step,
      last ? "To go on from the last good checkpoint, add --from " + shell_quote(last->folder())
           : "No checkpoint had been saved yet");
}

bool Trainer::is_finished() const { return is_at_end() && !is_due(recipe().train.eval_every, progress_.evaluated); }

bool Trainer::is_due(const std::optional<Duration>& interval, const Position& last_done) const {
  return interval && last_done.steps < position().steps &&
         (interval->crosses_multiple(last_done, position()) || is_at_end());
}

void Trainer::save(SaveAs kind) {
  collect();
  const trace::Span span("checkpoint");
  agreed_.clear_save_request();
  if (kind == SaveAs::kStep) {
    progress_.saved = position();
    has_unsaved_work_ = false;
  }
  if (kind != SaveAs::kHooksOnly) {
    seconds_at_save_ = position().seconds;
    // `step-N` is written last, because a resume from it assumes that the hooks' checkpoints of this step exist.
    names_to_save_.push_back(CheckpointFolder::step_name(position().steps));
  }
  const std::vector<std::string> names = group().share(std::exchange(names_to_save_, {}));
  Json saved = state();
  if (kind == SaveAs::kAutosave) saved["autosave"] = true;
  if (const std::string not_finite = checkpoints_.write(names, saved); !not_finite.empty())
    expect_finite(NAN, not_finite, position().steps);
}

/// Whether an autosave is due, which it is if one more step as long as the last would exceed `checkpoint.autosave`.
bool Trainer::is_autosave_due() {
  const double now = position().seconds;
  const double last_step = now - std::exchange(seconds_at_last_step_, now);
  const CheckpointOptions& options = recipe().checkpoint;
  return options.every && options.autosave && last_step > 0 &&
         now + last_step - seconds_at_save_ >= options.autosave->seconds();
}

Json Trainer::state() const {
  Json all = {{"step", position().steps},
              {"progress", progress_},
              {"schedule", schedule_->state()},
              {"hooks", hooks_.save()},
              {"recipe", to_yaml(recipe().write())},
              {"schema", setup_.schema},
              {"data", data_fingerprint_},
              {"micro_batch", micro_batch_note(setup_)}};
  if (setup_.adapter) all["adapter"] = setup_.adapter->json();
  if (evaluation_.contains("step") && evaluation_["step"] == position().steps) all["evaluation"] = evaluation_;
  if (const std::string& file = agreed_.unreadable_file(); !file.empty() && group().is_leader())
    all["unreadable"] = {{"file", printable(file)}, {"data", setup_.data->fingerprint_without(file)}};
  return all;
}

void Trainer::start_from(const StartingPoint& start) {
  check_ranks_agree(setup_, data_fingerprint_);
  if (start.checkpoint) check_same_data(setup_, data_fingerprint_, *start.checkpoint);
  const Json shared = group().share({{"has_weights", start.weights.has_value()},
                                     {"is_branch", start.is_branch},
                                     {"shortage", start.out_of_memory_note},
                                     {"state", start.checkpoint ? start.checkpoint->state() : Json()}});
  has_imported_weights_ = shared["has_weights"];
  if (has_imported_weights_) setup_.import_weights(start.weights);
  if (!shared["state"].is_null()) {
    setup_.import_base(start.checkpoint);
    checkpoints_.restore(start.checkpoint, shared["state"], shared["is_branch"]);
    restore(shared["state"], shared["is_branch"]);
  }
  if (recipe().train.engine.micro_batch_size.is_auto)
    choose_micro_batch_size(
        setup_, plan_, {shared["shortage"], shared["state"].is_null() ? Json() : shared["state"].at("micro_batch")});
  seconds_before_start_ = seconds_at_save_ = seconds_at_last_step_ = position().seconds;
  since_start_.restart();
  agree();
}

void Trainer::restore(const Json& state, bool is_branch) {
  progress_ = state.at("progress");
  if (is_branch) {
    progress_ = {.now = position(), .logged = position(), .evaluated = position()};
    has_unsaved_work_ = true;
    return;
  }
  evaluation_ = state.value("evaluation", Json());
  schedule_->restore(state.at("schedule"));
  hooks_.restore(state.at("hooks"));
}

Outcome Trainer::outcome(Outcome::Ending ending) const {
  const std::array verbs{"finished", "already finished", "stopped and saved", "interrupted and saved"};
  std::string summary = fmt::format("{} at step {} after {}", verbs.at(static_cast<size_t>(ending)), position().steps,
                                    format_seconds(position().seconds));
  if (const auto reason = hooks_.reason_to_stop()) summary += fmt::format(" ({})", *reason);
  if (progress_.evaluated.steps == position().steps && !progress_.last_evaluation.empty()) {
    summary += ": eval " + progress_.last_evaluation;
  }
  return {ending, position().steps, summary, ending == Outcome::Ending::kSignalled ? agreed_.signal() : 0};
}

}  // namespace stoker
