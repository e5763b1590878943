#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/recipe.h"

/// Using what a run has saved.
namespace stoker {

/// Picks a checkpoint of `run`, which may itself be a checkpoint's folder, or a sweep's for its winner. `which` is
/// `last`, `best:METRIC`, `average:N`, a checkpoint's name or a path; if it is empty, the first best checkpoint is
/// taken, or else the newest.
Checkpoint select_checkpoint(const fs::path& run, const std::string& which = "");

/// The checkpoint's metrics on a split, with `split`, `step`, `samples`, `checkpoint` and a classifier's `classes`.
/// `overrides` change its recipe.
Json evaluate(const Checkpoint& checkpoint, Split split, const std::vector<std::string>& overrides,
              const Registry& registry, const Group& group = {});

/// The same for all of some other labelled data: a folder of class folders, or files of the kind that the run trained
/// on. For translation, two files are the sources and the targets. The run's own data need not be there.
Json evaluate_on(const Checkpoint& checkpoint, const std::vector<fs::path>& data,
                 const std::vector<std::string>& overrides, const Registry& registry, const Group& group = {});

/// Writes the weights and what Python needs to load them, and returns the files' names. It needs no data, and replaces
/// only the unchanged files of an earlier export.
std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry);

/// Gives a module the weights of anything that `init.from` takes: a run, a file, or a model on the hub. An
/// `Engine` trains from those weights, whether it is made before or after this call.
void load_weights(torch::nn::Module& module, const std::string& from);

}  // namespace stoker
