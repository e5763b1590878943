#pragma once

#include <string>
#include <vector>

#include "stoker/base/terminal.h"

namespace stoker {

/// Formats rows of cells as lines for standard output. The first row holds the headings. The first `text_columns`
/// columns are aligned left and the rest right. Control characters become spaces.
///
/// If the table is wider than `columns`, long cells of the first column get a line of their own. If that is not enough,
/// each row is stacked: it takes several lines, with the heading before each value. If `columns` is 0, there is no
/// limit.
std::string format_table(std::vector<std::vector<std::string>> rows, size_t text_columns,
                         int columns = stdout_columns());

}  // namespace stoker
