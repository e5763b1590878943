#include "stoker/formats/tables/cells.h"

#include <algorithm>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

/// A quote that is still open after this many lines is a stray one.
constexpr size_t kMaxLinesPerCell = 100'000;

/// A position in the lines that are being split.
struct Cursor {
  size_t ahead;           ///< The line, as an offset from the current one.
  std::string_view rest;  ///< The unread part of that line.
};

/// Returns the quoted cell at the cursor and moves past it, or returns nothing if its quotes do not close at its end.
std::optional<std::string> take_quoted(LineBuffer& lines, Cursor& cursor, char separator) {
  auto [ahead, rest] = cursor;
  rest.remove_prefix(rest.find('"') + 1);
  std::string cell;
  while (true) {
    const size_t quote = rest.find('"');
    cell += rest.substr(0, quote);
    if (quote == std::string_view::npos) {
      const std::string* next = ++ahead - cursor.ahead < kMaxLinesPerCell ? lines.peek(ahead) : nullptr;
      if (next == nullptr) return std::nullopt;
      cell += '\n';
      rest = *next;
    } else if (rest.substr(quote).starts_with("\"\"")) {
      cell += '"';
      rest.remove_prefix(quote + 2);
    } else {
      rest.remove_prefix(quote + 1);
      break;
    }
  }
  const std::string_view after = rest.substr(0, rest.find(separator));
  if (!trim(after).empty()) return std::nullopt;
  cursor = {ahead, rest.substr(after.size())};
  return cell;
}

size_t count_tabbed_cells(const std::string& line) { return 1 + static_cast<size_t>(std::ranges::count(line, '\t')); }

/// A quote that opens in one sentence and another that closes in a later one look like a quoted cell. Returns whether
/// the lines of the row that starts `ahead` would each be a row of that width, if its quotes were text.
bool could_be_several_rows(LineBuffer& lines, size_t ahead, const SplitRow& row, size_t width) {
  bool are_rows = row.lines > 1;
  for (size_t i = 0; i < row.lines; ++i) are_rows &= count_tabbed_cells(*lines.peek(ahead + i)) == width;
  return are_rows;
}

}  // namespace

bool SplitRow::is_blank() const {
  return std::ranges::all_of(cells, [](const std::string& cell) { return trim(cell).empty(); });
}

SplitRow split_row(LineBuffer& lines, size_t ahead, char separator) {
  SplitRow row;
  for (Cursor cursor{ahead, *lines.peek(ahead)};; cursor.rest.remove_prefix(1)) {
    const std::string_view plain = cursor.rest.substr(0, cursor.rest.find(separator));
    const bool opens_quote = trim(plain).starts_with('"');
    const std::optional<std::string> quoted = opens_quote ? take_quoted(lines, cursor, separator) : std::nullopt;
    row.cells.push_back(quoted.value_or(std::string(plain)));
    row.quoted.push_back(quoted.has_value());
    if (!quoted) {
      (opens_quote ? row.has_open_quote : row.has_inner_quote) |= plain.find('"') != std::string_view::npos;
      cursor.rest.remove_prefix(plain.size());
    }
    row.lines = cursor.ahead - ahead + 1;
    if (cursor.rest.empty()) return row;
  }
}

bool uses_spreadsheet_quotes(LineBuffer& lines) {
  constexpr size_t kLinesToSee = 1000;
  bool needed_quotes = false;
  std::vector<bool> always_quoted;
  for (size_t ahead = 0; ahead < kLinesToSee && lines.peek(ahead) != nullptr;) {
    const SplitRow row = split_row(lines, ahead, '\t');
    const bool is_doubtful = row.cells.size() > 1 && could_be_several_rows(lines, ahead, row, row.cells.size());
    ahead += row.lines;
    if (row.has_open_quote || row.has_inner_quote) return false;
    if (row.is_blank() || is_doubtful) continue;
    always_quoted.resize(row.cells.size(), always_quoted.empty());
    for (size_t i = 0; i < row.cells.size(); ++i) {
      needed_quotes |= row.quoted[i] && row.cells[i].find_first_of("\t\n\",;") != std::string::npos;
      always_quoted[i] = always_quoted[i] && row.quoted[i];
    }
  }
  return needed_quotes || std::ranges::count(always_quoted, true) > 0;
}

bool has_only_spreadsheet_quotes(LineBuffer& lines) {
  for (size_t ahead = 0; lines.peek(ahead) != nullptr;) {
    const SplitRow row = split_row(lines, ahead, '\t');
    if (row.has_open_quote || row.has_inner_quote) return false;
    ahead += row.lines;
  }
  return true;
}

bool quotes_every_cell(LineBuffer& lines) {
  for (size_t ahead = 0; ahead < 100 && lines.peek(ahead) != nullptr; ++ahead) {
    const SplitRow row = split_row(lines, ahead, '\t');
    if (!row.is_blank() && std::ranges::count(row.quoted, false) > 0) return false;
  }
  return true;
}

SplitRow split_tabbed_row(LineBuffer& lines, size_t width, bool spreadsheet_quotes) {
  SplitRow row = split_row(lines, 0, '\t');
  if (count_tabbed_cells(*lines.peek(0)) != width) return row;
  const std::vector<std::string> as_written = split(*lines.peek(0), '\t');

  const bool lines_are_rows = could_be_several_rows(lines, 0, row, width);
  if (row.cells.size() != width || (lines_are_rows && !spreadsheet_quotes))
    return {as_written, std::vector<bool>(width)};
  if (lines_are_rows && width > 1) {
    throw InputError(
        "{}: the next {} lines could be as many rows, or one row with a quoted line break; save the table as CSV or "
        "JSON Lines",
        lines.place(), row.lines);
  }

  for (size_t i = 0; i < width && row.lines == 1 && !spreadsheet_quotes; ++i) {
    if (row.cells[i].find('"') == std::string::npos && (width > 1 || !row.is_blank())) row.cells[i] = as_written[i];
  }
  return row;
}

}  // namespace stoker
