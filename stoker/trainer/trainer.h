#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/stopwatch.h"
#include "stoker/comm/job.h"
#include "stoker/trainer/engine_saver.h"
#include "stoker/trainer/hook_list.h"
#include "stoker/trainer/outcome.h"
#include "stoker/trainer/progress.h"
#include "stoker/trainer/setup.h"

namespace stoker {

/// Where a run goes on from. By default, its start.
struct StartingPoint {
  std::optional<Checkpoint> checkpoint;
  bool is_branch = false;  ///< Take the checkpoint's weights, optimizer state and position, but not its history.
  std::optional<Pretrained> weights;
  Json shortage;  ///< What `Trainer::micro_batch_note` said when memory last ran out on several ranks.
};

/// The training loop: steps, and between them logs, evaluations and checkpoints. Every rank runs it in step with
/// the others. The leader alone has hooks and touches the run's folder.
class Trainer final : public Run {
 public:
  /// Checks the rest of the recipe, and writes nothing yet. `setup` must outlive the trainer.
  Trainer(Setup& setup, const fs::path& folder);

  /// Call this once, first. Only the leader's argument counts.
  void start_from(const StartingPoint& start);

  /// Whether `run` would have nothing to do.
  bool is_finished() const;
  /// Pauses at `stop_at`, or when a `SignalCatcher` has caught something, without changing what the run computes.
  /// A time to stop at counts from this call; other durations count from the run's start. A failure that leaves the
  /// weights whole, such as a damaged sample, is thrown only after the steps before it have been saved.
  Outcome run(const std::optional<Duration>& stop_at = std::nullopt);
  Outcome outcome(Outcome::Ending ending) const;

  /// For `micro_batch_size: auto`: the size, divided by `divisor`, and the settings under which it holds.
  Json micro_batch_note(int64_t divisor = 1) const;

  const Setup& setup() const { return setup_; }
  const BatchPlan& plan() const { return plan_; }
  const std::string& data_fingerprint() const { return data_fingerprint_; }

  const Recipe& recipe() const override { return setup_.recipe; }
  const DataSource& data() const override { return *setup_.data; }
  const Model& model() const override { return *setup_.model; }
  const Position& position() const override { return progress_.now; }
  int64_t epoch() const override { return plan_.epoch(position().steps); }
  double share_done() const override { return recipe().train.duration.share(position()); }
  void save_as(std::string name) override { names_to_save_.push_back(std::move(name)); }

 private:
  /// What could differ between the ranks, as they last agreed on it. The loop acts on nothing else of the kind.
  struct Agreement {
    int signal = 0;
    bool hook_stops = false;
    bool hook_saves = false;
    std::optional<Failure> failure;  ///< That of the lowest rank that has one.
    std::string unreadable_file;     ///< If that failure is an `UnreadableSample`.

    bool interrupts() const { return signal != 0 || failure; }
  };

  /// Under which name, besides those that hooks have asked for, a checkpoint is written.
  enum class SaveAs : uint8_t { kHooksOnly, kStep, kAutosave };

  const Group& group() const { return setup_.engine.group(); }
  double elapsed() const { return seconds_before_start_ + since_start_.seconds(); }
  bool is_at_end() const { return recipe().train.duration.reached(position()) || agreed_.hook_stops; }
  bool is_due(const std::optional<Duration>& interval, const Position& last_done) const;

  // trainer.cpp
  void step(Loader& loader);
  void agree();
  /// Keeps the exception that is being handled, until the ranks have agreed on it and saved.
  void note_failure();
  void call_hooks(const std::function<void(Hook&)>& call);
  [[noreturn]] void throw_failure() const;
  void catch_up();
  void report_due();
  void collect();
  void report(Record::Kind kind, const Stretch& stretch, bool interim = false, Json review = {});
  Json state_at_last_step() const;
  void evaluate(bool interim = false);
  void pause(bool with_report);
  void expect_finite(double value, const std::string& what, int64_t step);

  // trainer_state.cpp
  void save(SaveAs kind);
  bool is_autosave_due();
  void check_same_data(const Checkpoint& checkpoint) const;
  Json state() const;
  void restore(const Json& state, bool is_branch);
  void settle_micro_batch_size(const std::vector<Json>& notes);

  Setup& setup_;
  std::shared_ptr<const Dataset> dataset_;
  BatchPlan plan_;
  std::unique_ptr<Schedule> schedule_;
  HookList hooks_;
  EngineSaver checkpoints_;
  std::string data_fingerprint_;

  Progress progress_;
  Agreement agreed_;
  std::vector<std::pair<Tally, Stretch>> uncollected_;  // Steps whose results the device may still be computing.
  std::vector<std::string> names_to_save_;
  bool has_unsaved_work_ = false;
  bool has_imported_weights_ = false;
  double seconds_at_save_ = 0;
  double seconds_at_last_step_ = 0;
  Json evaluation_;  // The latest one's step, metrics and review.
  std::exception_ptr failure_;
  Json failure_note_;  // What the other ranks are told of it.
  double seconds_before_start_ = 0;
  Stopwatch since_start_;
};

}  // namespace stoker
