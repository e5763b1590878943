#pragma once

#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/recipe.h"

/// When a recipe may take over from an earlier one. Each check throws an `InputError` that names what differs.
namespace stoker {

/// The recipe that a checkpoint was written under.
Recipe recipe_of(const Checkpoint& checkpoint, const Registry& registry);

/// A resume may change how the run is executed, but not what it computes.
void check_resumable(const Recipe& before, const Recipe& now, const fs::path& folder);

/// The duration may grow, which is logged, but not shrink.
void check_duration(const Recipe& before, const Recipe& now, const BatchPlan& plan, const fs::path& folder);

/// A branch may change anything that leaves the weights, the optimizer's state and the position meaningful.
void check_branchable(const Recipe& before, const Recipe& now, const fs::path& checkpoint);

}  // namespace stoker
