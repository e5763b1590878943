#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/stopwatch.h"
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
  std::optional<fs::path> weights;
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
  /// A time to stop at counts from this call; other durations count from the run's start.
  Outcome run(const std::optional<Duration>& stop_at = std::nullopt);
  Outcome outcome(Outcome::Ending ending) const;

  /// For `micro_batch_size: auto`: the size, divided by `divisor`, and the settings under which it holds.
  Json micro_batch_note(int64_t divisor = 1) const;

  const Setup& setup() const { return setup_; }
  const BatchPlan& plan() const { return plan_; }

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
  };

  const Group& group() const { return setup_.engine.group(); }
  double elapsed() const { return seconds_before_start_ + since_start_.seconds(); }
  bool is_at_end() const { return recipe().train.duration.reached(position()) || agreed_.hook_stops; }
  bool is_due(const std::optional<Duration>& interval, const Position& last_done) const;

  // trainer.cpp
  void step(Loader& loader);
  void agree();
  void catch_up();
  void report_due();
  void collect();
  void report(Record::Kind kind, const Stretch& stretch, bool interim = false, Json review = {});
  Json state_at_last_step() const;
  void evaluate(bool interim = false);
  void pause(bool with_report);
  void expect_finite(double value, const std::string& what, int64_t step);

  // trainer_state.cpp
  void save(bool as_step);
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
  double seconds_before_start_ = 0;
  Stopwatch since_start_;
};

}  // namespace stoker
