#pragma once

#include <string>
#include <vector>

namespace stoker {

/// Rows of cells as lines for a terminal, the first row being the headings. The first `text_columns` are aligned
/// left and the rest right. Control characters become spaces.
std::string format_table(std::vector<std::vector<std::string>> rows, size_t text_columns);

}  // namespace stoker
