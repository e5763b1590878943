#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stoker {

/// Returns the number of terminal columns that UTF-8 text takes. A Chinese character takes two, and an accent none.
int display_width(std::string_view text);

/// Breaks each line of `text` at spaces so that it fits in `columns`. If `columns` is 0, the text is unchanged.
///
/// The added lines start with `continuation`, which defaults to the line's own indent plus two spaces. A word, a path,
/// text in backticks and a `stoker ...` command are never broken, so that they can be copied; one that is wider than
/// `columns` gets a line of its own. Short fields that are separated by two spaces, such as "loss 0.25", stay together.
std::string wrap(std::string_view text, int columns, std::optional<std::string_view> continuation = std::nullopt);

/// Returns as many whole words or fields from the start of one line as fit in `columns`.
std::string truncate_line(std::string_view line, int columns);

}  // namespace stoker
