#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/recipe.h"

/// Using what a run has saved.
namespace stoker {

/// Picks a checkpoint of `run`, which may itself be a checkpoint's folder. `which` is `last`, `best:METRIC`,
/// `average:N`, a checkpoint's name or a path; if it is empty, the first best checkpoint is taken, or else the newest.
Checkpoint select_checkpoint(const fs::path& run, const std::string& which = "");

/// The checkpoint's metrics on a split, with `split`, `step`, `samples`, `checkpoint` and a classifier's `classes`.
/// `overrides` change its recipe.
Json evaluate(const Checkpoint& checkpoint, Split split, const std::vector<std::string>& overrides,
              const Registry& registry, const Group& group = {});

/// Writes the weights and what Python needs to load them, and returns the files' names. Needs no data.
std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry);

/// Gives a module the weights of anything that `init.from` takes: a run, a file, or a model on the hub.
void load_weights(torch::nn::Module& module, const std::string& from);

}  // namespace stoker
