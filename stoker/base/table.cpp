#include "stoker/base/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "stoker/base/unicode.h"
#include "stoker/base/wrap.h"

namespace stoker {
namespace {

using TableRows = std::vector<std::vector<std::string>>;

constexpr int kColumnGap = 2;
constexpr int kNarrowestFirstColumn = 12;

int count_code_points(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0) != 0x80; }));
}

std::vector<int> column_widths(std::span<const std::vector<std::string>> rows, size_t count,
                               int (*measure)(std::string_view)) {
  std::vector<int> widths(count);
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], measure(row[i]));
  }
  return widths;
}

std::string pad_cell(const std::string& cell, int width, bool is_text) {
  return is_text ? fmt::format("{:<{}}  ", cell, width) : fmt::format("{:>{}}  ", cell, width);
}

/// Returns the line without trailing spaces and with a line feed.
std::string finish_row(const std::string& line) { return line.substr(0, line.find_last_not_of(' ') + 1) + '\n'; }

std::string format_grid(const TableRows& rows, const std::vector<int>& widths, size_t text_columns, int columns) {
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const bool overflows = columns > 0 && display_width(row[i]) > widths[i];
      if (overflows) text += wrap(row[i], columns) + '\n';
      line += pad_cell(overflows ? "" : row[i], widths[i], i < text_columns);
    }
    text += finish_row(line);
  }
  return text;
}

/// Writes each row as pairs of heading and value, and leaves out its empty cells. The values are still padded, so
/// that they line up in rows that have the same cells.
std::string format_stacked(const TableRows& rows, size_t text_columns, int columns) {
  const std::vector<std::string>& headings = rows.front();
  const auto body = std::span(rows).subspan(1);
  const std::vector<int> widths = column_widths(body, headings.size(), display_width);
  std::string text;
  for (const auto& row : body) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].empty()) continue;
      const std::string field = headings[i] + ' ' + pad_cell(row[i], widths[i], i < text_columns);
      if (!line.empty() && display_width(line + field) - kColumnGap > columns) {
        text += wrap(finish_row(line), columns);
        line = "    ";
      }
      line += field;
    }
    text += wrap(finish_row(line), columns);
  }
  return text;
}

}  // namespace

std::string format_table(TableRows rows, size_t text_columns, int columns) {
  for (auto& row : rows) {
    for (std::string& cell : row) {
      std::ranges::replace_if(cell, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
      cell = printable(cell);
    }
  }
  std::vector<int> widths = column_widths(rows, rows.front().size(), columns > 0 ? display_width : count_code_points);
  const int excess =
      std::reduce(widths.begin(), widths.end()) + kColumnGap * static_cast<int>(widths.size() - 1) - columns;
  if (columns > 0 && excess > 0) {
    widths.front() -= excess;
    if (text_columns == 0 || widths.front() < kNarrowestFirstColumn) return format_stacked(rows, text_columns, columns);
  }
  return format_grid(rows, widths, text_columns, columns);
}

}  // namespace stoker
