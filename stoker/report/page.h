#pragma once

#include <vector>

#include "stoker/base/files.h"
#include "stoker/report/run_log.h"

namespace stoker::report {

inline constexpr auto kPageFile = "report.html";

/// Whether a report may be written to `target`: either nothing is there, or an earlier Stoker report is.
bool may_replace(const fs::path& target);

/// Writes one self-contained HTML page that compares runs and the trials of sweeps. The page needs no other file and no
/// network. This throws unless `may_replace(target)`.
void write_page(const std::vector<fs::path>& folders, const fs::path& target);

}  // namespace stoker::report
