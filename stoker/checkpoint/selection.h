#pragma once

#include <string>

#include "stoker/checkpoint/checkpoint.h"

namespace stoker {

/// Opens a checkpoint of `run`. `run` may also be a checkpoint's own folder, or a sweep's folder, which selects the
/// winning trial. `which` is `last`, `best:METRIC`, `average:N`, a checkpoint's name or a path. If `which` is empty,
/// this opens the run's best checkpoint by its first metric, or the newest checkpoint if there is no best one.
Checkpoint select_checkpoint(const fs::path& run, const std::string& which = "");

}  // namespace stoker
