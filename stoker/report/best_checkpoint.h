#pragma once

#include <optional>

#include "stoker/base/files.h"

namespace stoker::report {

/// Returns the folder of the best checkpoint by the first metric in the run's `checkpoint.best`, if there is one.
///
/// That checkpoint, or without one the newest, is the run's result. The page, a sweep's ranking, `eval`, `predict` and
/// `export` all ask here, so that they agree.
std::optional<fs::path> find_best_checkpoint(const fs::path& run);

}  // namespace stoker::report
