#pragma once

#include <optional>

#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/outcome.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

struct RunOptions {
  fs::path folder;
  bool fresh = false;              ///< Start over, moving a run that is in the folder aside.
  std::optional<Checkpoint> from;  ///< Branch off from this optimizer state and position.
  std::optional<Duration> stop_at;
  bool catch_signals = false;  ///< Save and return on SIGINT, SIGTERM, SIGHUP and the like.
  bool profile = false;        ///< Write a trace of the first steps.
  Group group;                 ///< Every rank calls `train`; the folder, `fresh` and `from` matter on the leader alone.
  std::string launch_id;       ///< Attempts with the same one are restarts, and honour `fresh` only once.
};

/// `runs/NAME-HASH`, hashed over what may not change on a resume.
fs::path default_run_folder(const Recipe& recipe, const std::optional<Checkpoint>& from);

/// Starts the recipe's run in a folder, or continues it if it is already there. Nothing in the folder changes
/// until the recipe has passed every check. `registry` is for reading the recipes of earlier runs.
Outcome train(const Recipe& recipe, const Registry& registry, const RunOptions& options);

/// The same for a recipe that was made in code, which is first checked as a file would be. Without a folder, the run
/// goes to the default one.
Outcome train(const Recipe& recipe, RunOptions options = {});

}  // namespace stoker
