#include "stoker/trainer/trainer.h"

#include <array>
#include <cmath>
#include <limits>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/trace.h"
#include "stoker/comm/traffic.h"
#include "stoker/runtime/allocator.h"
#include "stoker/trainer/failure.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

/// A diverged run is noticed within this many steps, however rarely it logs.
constexpr size_t kMostUncollectedSteps = 50;

std::vector<std::string> evaluation_metrics(const Setup& setup) {
  return setup.recipe.train.eval_every ? setup.task->metric_names() : std::vector<std::string>();
}

}  // namespace

Trainer::Trainer(Setup& setup, const fs::path& folder)
    : setup_(setup),
      dataset_(setup.data->for_training()),
      plan_(setup.recipe.plan(*setup.data)),
      schedule_(setup.recipe.schedule.build(
          {setup.engine.optimizer().base_lr(), plan_, setup.recipe.train.duration, evaluation_metrics(setup)})),
      hooks_(group().is_leader() ? HookList(setup.recipe, {folder, evaluation_metrics(setup)}) : HookList()),
      checkpoints_(setup.engine, folder, setup.recipe.checkpoint.keep),
      data_fingerprint_(setup.data->fingerprint()) {
  setup.engine.optimizer().fit_to({.plan = plan_, .duration = setup.recipe.train.duration});
}

Outcome Trainer::run(const std::optional<Duration>& stop_at) {
  const Engine& engine = setup_.engine;
  Loader loader(dataset_, plan_, recipe().loader, {position().steps, std::numeric_limits<int64_t>::max()},
                {engine.partition(), engine.device()});
  if (group().is_leader()) checkpoints_.folder().tidy(position().steps);
  for (const auto& hook : hooks_) hook->on_start(*this);
  if (has_unsaved_work_) save(SaveAs::kStep);  // A branch, which could not otherwise be resumed alone.
  if (has_imported_weights_ && recipe().checkpoint.every) {
    save(SaveAs::kAutosave);  // From here on, the run needs nothing from `init.from`.
    checkpoints_.folder().wait();
  }

  const auto is_at_stop = [&] {
    Position here = position();
    here.seconds -= seconds_before_start_;
    return stop_at && stop_at->reached(here);
  };
  setup_.monitor.take();
  catch_up();
  while (!is_at_end() && !agreed_.interrupts() && !is_at_stop()) {
    step(loader);
    if (!agreed_.failure) catch_up();
  }

  Outcome::Ending ending = Outcome::Ending::kFinished;
  if (!is_finished() || agreed_.failure) {
    ending = agreed_.signal != 0 ? Outcome::Ending::kSignalled : Outcome::Ending::kStopped;
    pause(/*with_report=*/!agreed_.interrupts());
  }
  checkpoints_.folder().wait();
  if (agreed_.failure) throw_failure();
  for (const auto& hook : hooks_) hook->on_end(*this);
  return outcome(ending);
}

void Trainer::step(Loader& loader) {
  Engine& engine = setup_.engine;
  const trace::Span span("step");
  const Stopwatch watch;
  reset_peak_memory(engine.device());
  Stretch stretch;
  Batch batch;
  try {
    batch = trace::timed("data", stretch.times.data, [&] { return loader.next(); });
  } catch (const std::exception&) {
    note_failure();
  }
  trace::timed("communication", stretch.times.communication,
               [&] { agree(); });  // Every rank has its batch, or none trains.
  if (agreed_.failure) return;

  const int64_t sent_before = traffic::sent();
  const double lr = schedule_->rate(engine.updates());
  Tally tally;
  try {
    tally = engine.train(std::exchange(batch, {}), position().steps, lr);
  } catch (const std::exception&) {
    if (group().size() > 1 || !engine.is_between_steps())
      throw;  // Other ranks, or the weights, are halfway through it.
    note_failure();
    agree();
    return;
  }
  progress_.lr = lr;
  const MemoryUse memory = memory_use(engine.device());
  stretch +=
      {{}, watch.seconds(), tally.times, setup_.monitor.take(), memory.peak, memory.live, engine.take_bucket_bytes()};
  if (engine.device().is_cpu()) stretch.sent_bytes = traffic::sent() - sent_before;
  uncollected_.emplace_back(std::move(tally), stretch);
  progress_.now = plan_.after(position());
  progress_.now.seconds = elapsed();
  has_unsaved_work_ = true;
  if (uncollected_.size() == kMostUncollectedSteps) collect();
  call_hooks([&](Hook& hook) { hook.on_step(*this); });
  agree();
}

/// A signal or a failure on any rank counts. The clock and the hooks are the leader's.
void Trainer::agree() {
  const std::vector<Json> views =
      group().gather({SignalCatcher::caught(), position().seconds, hooks_.reason_to_stop().has_value(),
                      !names_to_save_.empty(), failure_note_});
  for (const Json& view : views) agreed_.signal = std::max(agreed_.signal, view[0].get<int>());
  progress_.now.seconds = views.front()[1];
  agreed_.hook_stops = views.front()[2];
  agreed_.hook_saves = views.front()[3];
  for (int64_t rank = 0; const Json& view : views) {
    if (const Json& note = view[4]; !note.is_null() && !agreed_.failure) {
      agreed_.failure = Failure{rank, note["status"], note["message"]};
      agreed_.unreadable_file = note["file"];
    }
    ++rank;
  }
}

void Trainer::note_failure() {
  if (failure_) return;
  failure_ = std::current_exception();
  const Failure failure = current_failure(group().rank());
  failure_note_ = {{"status", failure.status}, {"message", failure.message}, {"file", ""}};
  try {
    throw;
  } catch (const UnreadableSample& sample) {
    failure_note_["file"] = sample.file().string();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): other failures name no file.
  }
}

/// One hook's failure does not keep the others from the event, so that their state fits the checkpoint that follows.
void Trainer::call_hooks(const std::function<void(Hook&)>& call) {
  for (const auto& hook : hooks_) {
    try {
      call(*hook);
    } catch (const std::exception&) {
      note_failure();
    }
  }
}

void Trainer::throw_failure() const {
  if (position().steps > 0)
    log::info("the run is saved at step {}, and the same command continues it", position().steps);
  if (group().size() == 1) std::rethrow_exception(failure_);
  group().gather(nullptr);  // No rank may end the job before the leader has finished writing.
  throw ReportedFailure(agreed_.failure.value_or(Failure()));
}

/// Does whatever is due. What is due follows from `progress_` alone, so after a resume this finishes what an
/// interruption cut short, and repeats nothing.
void Trainer::catch_up() {
  const bool was_at_end = is_at_end();
  report_due();
  if (is_at_end() && !was_at_end && !agreed_.failure) report_due();  // That evaluation made this the last step.

  const auto& every = recipe().checkpoint.every;
  const bool as_step = every && has_unsaved_work_ && (is_at_end() || is_due(every, progress_.saved));
  const bool as_autosave = is_autosave_due();
  if (as_step || as_autosave) {
    save(as_step ? SaveAs::kStep : SaveAs::kAutosave);
  } else if (agreed_.hook_saves) {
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

/// Reads back the latest steps' results and adds them up over the ranks. Nowhere else does training wait for a GPU.
void Trainer::collect() {
  if (uncollected_.empty()) return;
  const Stopwatch waiting;
  const std::optional<double> gradient_norm = setup_.engine.gradient_norm();
  progress_.gradient_norm = gradient_norm ? Json(*gradient_norm) : Json();
  uncollected_.back().second.seconds += waiting.seconds();
  std::vector<Stretch> own;
  for (auto& [tally, stretch] : std::exchange(uncollected_, {})) {
    stretch.totals = tally.read();
    own.push_back(stretch);
  }
  int64_t step = position().steps - std::ssize(own);
  for (const Stretch& stretch : join_ranks(own, group())) {
    expect_finite(stretch.totals.loss(), "the loss", ++step);
    progress_.since_logged += stretch;
    progress_.this_epoch += stretch;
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

void Trainer::report(Record::Kind kind, const Stretch& stretch, bool interim, Json review) {
  if (stretch.totals.samples == 0) return;
  const Record record{.kind = kind,
                      .step = position().steps,
                      .epoch = epoch(),
                      .elapsed = elapsed(),
                      .stretch = stretch,
                      .metrics = setup_.task->metrics(stretch.totals),
                      .state = kind == Record::Kind::kEvaluation ? Json::object() : state_at_last_step(),
                      .review = std::move(review),
                      .interim = interim};
  has_unsaved_work_ = true;
  call_hooks([&](Hook& hook) { hook.on_record(*this, record); });
  agree();
}

void Trainer::evaluate(bool interim) {
  collect();
  std::optional<Evaluation> stretch;
  setup_.engine.with_final_weights([&] {
    stretch = setup_.evaluate(Split::kEval, {[] { return SignalCatcher::caught() != 0; }, [&] { note_failure(); }});
  });
  Metrics metrics;
  try {
    if (stretch) metrics = setup_.task->metrics(stretch->totals);
  } catch (const std::exception&) {
    note_failure();
  }
  agree();
  if (!stretch || agreed_.failure) return;
  progress_.evaluated = position();
  progress_.last_evaluation = format_metrics(metrics);
  evaluation_ = metrics;
  evaluation_.update({{"step", position().steps}, {"review", parse_json(dump(stretch->review))}});
  report(Record::Kind::kEvaluation, *stretch, interim, stretch->review);
  if (!interim) schedule_->observe(metrics, position().steps);
}

/// Saves first, so that the report leaves no trace in the run that continues from here.
void Trainer::pause(bool with_report) {
  const bool has_nothing_to_lose = agreed_.failure && position().steps == 0 && !recipe().init.from;
  if (!has_nothing_to_lose && (has_unsaved_work_ || position().steps == 0 || !agreed_.unreadable_file.empty()))
    save(SaveAs::kStep);
  if (!with_report) return;
  const TrainOptions& options = recipe().train;
  if (options.log_every) report(Record::Kind::kSteps, progress_.since_logged, /*interim=*/true);
  if (options.eval_every && progress_.evaluated.steps < position().steps) evaluate(/*interim=*/true);
}

/// All ranks have the same numbers, so the leader can speak for them.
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
  return {ending, position().steps, summary, ending == Outcome::Ending::kSignalled ? agreed_.signal : 0};
}

}  // namespace stoker
