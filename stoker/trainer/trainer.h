#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/stopwatch.h"
#include "stoker/trainer/checkpoint_folder.h"
#include "stoker/trainer/hook_list.h"
#include "stoker/trainer/progress.h"
#include "stoker/trainer/setup.h"

namespace stoker {

struct Outcome {
  enum class Ending : uint8_t { kFinished, kAlreadyFinished, kStopped, kSignalled };

  Ending ending = Ending::kFinished;
  int64_t step = 0;
  std::string summary;  ///< One line for people.
  int signal = 0;       ///< The one that paused the run.
};

/// The training loop: steps, and between them logs, evaluations and checkpoints.
class Trainer {
 public:
  /// Checks the rest of the recipe, and writes nothing yet. `setup` must outlive the trainer.
  Trainer(Setup& setup, const fs::path& folder);

  /// Continues the run that wrote the checkpoint.
  void resume(const Checkpoint& checkpoint);
  /// Takes the checkpoint's weights, optimizer state and position, as the start of a new run.
  void branch(const Checkpoint& checkpoint);

  /// Whether `run` would have nothing to do.
  bool is_finished() const;
  /// Pauses at `stop_at`, or when a `SignalCatcher` has caught something, without changing what the run computes.
  /// A time to stop at counts from this call; other durations count from the run's start.
  Outcome run(const std::optional<Duration>& stop_at = std::nullopt);
  Outcome outcome(Outcome::Ending ending) const;

  // For hooks.
  const Setup& setup() const { return setup_; }
  const BatchPlan& plan() const { return plan_; }
  const Position& position() const { return progress_.now; }
  int64_t epoch() const { return plan_.epoch(position().steps); }
  double share_done() const { return setup_.recipe.train.duration.share(position()); }
  /// Asks for a checkpoint of this step under `name`, once all hooks have seen it.
  void save_as(std::string name) { names_to_save_.push_back(std::move(name)); }

 private:
  bool is_at_end() const;
  bool is_due(const std::optional<Duration>& interval, const Position& last_done) const;
  double elapsed() const { return seconds_before_start_ + since_start_.seconds(); }

  void step(Loader& loader);
  void collect();
  void catch_up();
  void report_due();
  void report(Record::Kind kind, const Stretch& stretch, bool interim = false);
  void evaluate(bool interim = false);
  void pause(bool with_report);
  void save(bool as_step);
  [[noreturn]] void fail_diverged(const std::string& what, int64_t step);
  void load(const Checkpoint& checkpoint);

  Setup& setup_;
  std::shared_ptr<const Dataset> dataset_;
  BatchPlan plan_;
  std::unique_ptr<Schedule> schedule_;
  HookList hooks_;
  CheckpointFolder checkpoints_;
  Json identity_;  // What checkpoints say of the recipe and the data.

  Progress progress_;
  std::vector<std::pair<Tally, Stretch>> uncollected_;  // Steps whose results the device may still be computing.
  std::vector<std::string> names_to_save_;
  bool has_unsaved_work_ = false;
  double seconds_before_start_ = 0;
  Stopwatch since_start_;
};

}  // namespace stoker
