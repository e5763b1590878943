#pragma once

#include <vector>

#include "stoker/base/files.h"
#include "stoker/report/run_log.h"

namespace stoker::report {

inline constexpr auto kPageFile = "report.html";

/// Writes one page that compares runs and the trials of sweeps. It needs no other file and no network.
void write_page(const std::vector<fs::path>& folders, const fs::path& target);

}  // namespace stoker::report
