#pragma once

#include "stoker/experiments/sweep.h"
#include "stoker/report/sweep_log.h"

namespace stoker {

/// The files of one trial in a sweep's folder: its run, its recipe and its log.
class TrialRun {
 public:
  /// `trial` must have a recipe, and outlive this object.
  TrialRun(const fs::path& sweep_folder, const Sweep::Trial& trial);

  const fs::path& folder() const { return folder_; }
  /// Whether the run was made with the recipe, the data and the initial weights that the trial has now.
  bool is_current() const;

  /// Trains in a child process until `share` of the duration is done, or until a `SignalCatcher` catches a signal. It
  /// continues from the run's checkpoint if it can, and sets the status and the error of `entry`.
  void train(const fs::path& program, double share, report::SweepLog::Trial& entry) const;
  /// Returns the metrics after the cooldown of a paused run, or null if it has had none.
  Json cooldown() const;

  /// Removes the weights and the optimizer state from the run's checkpoints. The metrics and the recipe stay.
  void remove_weights() const;
  bool has_lost_weights() const;

 private:
  fs::path file(const char* extension) const { return fs::path(folder_) += extension; }
  bool has_same_inputs() const;
  Json pause_note() const;
  /// Returns whether the folder holds a run that cannot be ranked with the others, and must be moved aside.
  bool is_outdated() const;

  const Sweep::Trial& trial_;
  const Recipe& recipe_;
  fs::path folder_;
};

}  // namespace stoker
