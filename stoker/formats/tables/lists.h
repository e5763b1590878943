#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Returns the items of a cell that holds a list as JSON, Python or NumPy prints it: `["a", "b"]`, `['a', 'b']` or
/// `[4 27]`. Tuples and sets count as lists. The result is empty if the cell is not in brackets, or has a quote that
/// does not close.
std::optional<std::vector<std::string>> parse_list(std::string_view cell);

}  // namespace stoker
