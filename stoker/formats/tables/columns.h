#pragma once

#include <optional>
#include <string>
#include <vector>

/// Finding a requested column among a table's own.
namespace stoker {

/// Returns the index from 0 for a column that is given by its number from 1, and nothing for a name.
std::optional<size_t> numbered_column(const std::string& column);

/// Returns the index of `column` in `names`, by its exact name, else ignoring case, else as a number. It throws if
/// there are two such columns, and `MissingColumn` if there is none. `place` starts the message.
size_t find_column(const std::vector<std::string>& names, const std::string& column, const std::string& place);

}  // namespace stoker
