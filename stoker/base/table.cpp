#include "stoker/base/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "stoker/base/unicode.h"

namespace stoker {

std::string format_table(std::vector<std::vector<std::string>> rows, size_t text_columns) {
  std::vector<size_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::ranges::replace_if(row[i], [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
      row[i] = printable(row[i]);
      const auto characters = std::ranges::count_if(row[i], [](unsigned char c) { return (c & 0xc0) != 0x80; });
      widths[i] = std::max(widths[i], static_cast<size_t>(characters));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text +=
          i < text_columns ? fmt::format("{:<{}}  ", row[i], widths[i]) : fmt::format("{:>{}}  ", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace stoker
