#pragma once

#include <vector>

#include "stoker/base/files.h"
#include "stoker/report/run_log.h"

namespace stoker::report {

inline constexpr auto kPageFile = "report.html";

/// Whether nothing is at `target` but perhaps an earlier page.
bool may_replace(const fs::path& target);

/// Writes one page that compares runs and the trials of sweeps. It needs no other file and no network.
/// A target that it may not replace is refused.
void write_page(const std::vector<fs::path>& folders, const fs::path& target);

}  // namespace stoker::report
