#pragma once

#include <optional>
#include <string>
#include <vector>

/// These functions find a requested column in a table.
namespace stoker {

/// Returns the 0-based index of a column that is given as a 1-based number ("2" gives 1), and nothing for a name.
std::optional<size_t> numbered_column(const std::string& column);

/// Returns the index of `column` in `names`. It tries the exact name, then the name ignoring case, then a number. It
/// throws if two columns match, and throws `MissingColumn` if none does. `place` starts the error message.
size_t find_column(const std::vector<std::string>& names, const std::string& column, const std::string& place);

}  // namespace stoker
