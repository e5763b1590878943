#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/stopwatch.h"
#include "stoker/checkpoint/engine_saver.h"
#include "stoker/trainer/agreement.h"
#include "stoker/trainer/hook_list.h"
#include "stoker/trainer/loaded_batch.h"
#include "stoker/trainer/outcome.h"
#include "stoker/trainer/progress.h"
#include "stoker/trainer/setup.h"

namespace stoker {

/// The state that training starts from. By default, it starts at step 0 with newly initialised weights.
struct StartingPoint {
  std::optional<Checkpoint> checkpoint;
  /// Whether to take only the checkpoint's weights, optimizer state and position, without its schedule and hook states.
  bool is_branch = false;
  std::optional<Pretrained> weights;  ///< The weights from `init.from`, for a run that starts at step 0.
  Json
      out_of_memory_note;  ///< The `micro_batch_note` from the last time that a run on several ranks ran out of memory.
};

/// The training loop. It runs the steps, and logs, evaluates and saves checkpoints between them. All ranks run it in
/// lockstep. Only the leader (rank 0) has hooks and accesses the run's folder.
class Trainer final : public Run {
 public:
  /// Checks the parts of the recipe that `Setup` has not checked, and writes no files. `setup` must outlive the
  /// trainer.
  Trainer(Setup& setup, const fs::path& folder);

  /// Loads the checkpoint or weights to start from. Call it exactly once, before `run`. It is a collective, and only
  /// rank 0's argument is used.
  void start_from(const StartingPoint& start);

  /// Whether `run` would have nothing to do.
  bool is_finished() const override;
  /// Trains until the run ends. It pauses at `stop_at`, at `stop_at_share` of its duration, or when a `SignalCatcher`
  /// has caught a signal; pausing does not change what the run computes. If `stop_at` is a time, it counts from this
  /// call; other durations count from the run's start. A failure that leaves the weights intact, such as a damaged
  /// sample, is thrown only after the completed steps have been saved.
  Outcome run(const std::optional<Duration>& stop_at = std::nullopt, double stop_at_share = 1);
  /// Returns the outcome of a run that ends in this way at the current position.
  Outcome outcome(Outcome::Ending ending) const;

  const Setup& setup() const { return setup_; }
  const BatchPlan& plan() const { return plan_; }
  const Duration& duration() const { return duration_; }
  const Schedule& schedule() const { return *schedule_; }
  const std::string& data_fingerprint() const { return data_fingerprint_; }

  const Recipe& recipe() const override { return setup_.recipe; }
  const DataSource& data() const override { return *setup_.data; }
  const Model& model() const override { return *setup_.model; }
  const Position& position() const override { return progress_.now; }
  int64_t epoch() const override { return plan_.epoch(position().steps); }
  double share_done() const override { return duration_.share(position()); }
  void save_as(std::string name) override { names_to_save_.push_back(std::move(name)); }

 private:
  /// The kind of checkpoint to write, in addition to those that hooks have asked for.
  enum class SaveAs : uint8_t { kHooksOnly, kStep, kAutosave };

  const Group& group() const { return setup_.engine.group(); }
  double elapsed() const { return seconds_before_start_ + since_start_.seconds(); }
  bool is_at_end() const { return duration_.reached(position()) || agreed_.leader().hook_stops; }
  bool is_due(const std::optional<Duration>& interval, const Position& last_done) const;

  void step(Loader& loader);
  /// Sets `loaded.global`. If some rank lacks its share, the ranks agree on that failure, and this returns false.
  bool count_global_batch(LoadedBatch& loaded);
  Agreement::LeaderView leader_view(double seconds) const;
  void agree();
  void call_hooks(const std::function<void(Hook&)>& call);

  void run_due_actions();
  void report_due();
  void collect();
  void report(Record::Kind kind, const Measurements& measured, bool interim = false, Json review = {});
  Json state_at_last_step() const;
  void evaluate(bool interim = false);
  void pause(bool with_report);
  void expect_finite(double value, const std::string& what, int64_t step);

  void save(SaveAs kind);
  bool is_autosave_due();

  Json state() const;
  void restore(const Json& state, bool is_branch);

  Setup& setup_;
  std::shared_ptr<const Dataset> dataset_;
  BatchPlan plan_;
  Duration duration_;
  std::unique_ptr<Schedule> schedule_;
  HookList hooks_;
  EngineSaver checkpoints_;
  std::string data_fingerprint_;

  Progress progress_;
  Agreement agreed_;
  std::optional<LoadedBatch> next_batch_;
  std::array<double, 2> last_steps_seconds_{};  // The shorter one predicts a step, since one may have warmed up.
  std::vector<std::pair<BatchScores, Measurements>>
      uncollected_;  // Steps whose results the device may still be computing.
  std::vector<std::string> names_to_save_;
  bool has_unsaved_work_ = false;
  bool has_imported_weights_ = false;
  double seconds_at_save_ = 0;
  double seconds_at_last_step_ = 0;
  Json evaluation_;  // The latest evaluation's step and metrics, and the result of `TaskEvaluator::review`.
  double seconds_before_start_ = 0;
  Stopwatch since_start_;
};

}  // namespace stoker
