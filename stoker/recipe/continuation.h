#pragma once

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/recipe/recipe.h"

/// Checks of whether a recipe may continue a run that was trained with an earlier recipe. Each check throws an
/// `InputError` that names what differs.
namespace stoker {

/// Returns the recipe that a checkpoint was trained with. Throws an `InputError` if the checkpoint has none.
Recipe recipe_of(const Checkpoint& checkpoint, const Registry& registry);

/// Checks that `now` may resume the run in `folder`. A resume may change how the run is executed, but not what it
/// computes.
void check_resumable(const Recipe& before, const Recipe& now, const fs::path& folder);

/// Checks that `train.duration` has not become shorter. A longer duration is allowed, and is logged.
void check_duration(const Recipe& before, const Recipe& now, const BatchPlan& plan, const fs::path& folder);

/// Checks that `now` may branch off from `checkpoint`. A branch may change any option as long as the saved weights,
/// optimizer state and position in the data remain valid.
void check_branchable(const Recipe& before, const Recipe& now, const fs::path& checkpoint);

}  // namespace stoker
