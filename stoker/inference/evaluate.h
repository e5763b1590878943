#pragma once

#include <string>
#include <vector>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/comm/group.h"
#include "stoker/config/registry.h"
#include "stoker/data/dataset.h"

namespace stoker {

/// Evaluates a checkpoint on one split of its run's data. It returns the metrics with `split`, `step`, `samples`,
/// `checkpoint` and, for a classifier, `classes`. `overrides` change the checkpoint's recipe, as on the command line.
Json evaluate(const Checkpoint& checkpoint, Split split, const std::vector<std::string>& overrides,
              const Registry& registry, const Group& group = {});

/// Evaluates a checkpoint on all of some other labelled data: a folder of class folders, or files of the kind that the
/// run trained on. For translation, two files are the sources and the targets. The run's own data is not needed.
Json evaluate_on(const Checkpoint& checkpoint, const std::vector<fs::path>& data,
                 const std::vector<std::string>& overrides, const Registry& registry, const Group& group = {});

}  // namespace stoker
