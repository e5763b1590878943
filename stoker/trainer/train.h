#pragma once

#include <optional>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/recipe/recipe.h"
#include "stoker/trainer/outcome.h"

namespace stoker {

/// The settings of a call of `train` that are not part of the recipe.
struct RunOptions {
  fs::path folder;
  bool fresh = false;               ///< Whether to start over. An existing run in the folder is moved aside.
  std::optional<Checkpoint> from;   ///< A checkpoint whose weights, optimizer state and position to branch off from.
  std::optional<Duration> stop_at;  ///< When to pause the run; see `Trainer::run`.
  double stop_at_share = 1;         ///< The run also pauses when this fraction of `train.duration` is done.
  bool catch_signals = false;       ///< Whether to save and return on SIGINT, SIGTERM, SIGHUP and similar signals.
  bool profile = false;             ///< Whether to write a trace of the first steps.
  bool cooldown = false;  ///< Whether to score a run that pauses at `stop_at` after a cooldown; see `cool_down`.
  /// The ranks that train. All of them call `train`, but only rank 0's `folder`, `fresh` and `from` are used.
  Group group;
  /// Identifies a launch. Calls with the same id are restarts, so `fresh` applies only to the first of them.
  std::string launch_id;
};

/// Returns `runs/NAME-HASH`. The hash covers the options that may not change on a resume, and the `from` checkpoint.
fs::path default_run_folder(const Recipe& recipe, const std::optional<Checkpoint>& from);

/// Starts the recipe's run in `options.folder`, or continues the run that is already there. Nothing in the folder
/// changes until the recipe has passed every check. `registry` is used to read the recipes of earlier runs.
Outcome train(const Recipe& recipe, const Registry& registry, const RunOptions& options);

/// Starts or continues the run of a recipe that was built in code, after checking it as a recipe file would be checked.
/// If `options.folder` is empty, the run goes to `default_run_folder`.
Outcome train(const Recipe& recipe, RunOptions options = {});

}  // namespace stoker
