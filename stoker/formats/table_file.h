#pragma once

#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

struct TableRow {
  int64_t line = 0;  ///< Where it starts.
  std::vector<std::string> cells;
};

/// The named columns of JSON Lines, or of a table with a heading whose cells are parted by commas, semicolons or
/// tabs. The contents decide which; see also `read_text`. Empty rows are left out.
std::vector<TableRow> read_table(const fs::path& path, const std::vector<std::string>& columns);

}  // namespace stoker
