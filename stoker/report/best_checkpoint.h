#pragma once

#include <optional>

#include "stoker/base/files.h"

namespace stoker::report {

/// Returns the folder of the best checkpoint by the first metric in the run's `checkpoint.best`, if there is one.
///
/// That checkpoint is the run's result; without one, the newest checkpoint is. The report page, a sweep's ranking,
/// `eval`, `predict` and `export` all call this function, so that they agree.
std::optional<fs::path> find_best_checkpoint(const fs::path& run);

}  // namespace stoker::report
