#include "stoker/formats/table_file.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/json.h"
#include "stoker/base/text.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

bool is_blank(const std::string& cell) { return trim(cell).empty(); }

/// Cuts text into rows and cells, by RFC 4180 if it honours quotes.
class Splitter {
 public:
  Splitter(std::string_view text, char separator, bool honours_quotes, int64_t first_line = 1)
      : text_(text), ends_{separator, '\n'}, honours_quotes_(honours_quotes), line_(first_line) {}

  std::vector<TableRow> rows() {
    std::vector<TableRow> rows;
    while (!text_.empty()) {
      TableRow row{line_};
      for (bool goes_on = true; goes_on; skip(1)) {
        row.cells.push_back(honours_quotes_ && opens_quote() ? quoted_cell() : plain_cell());
        goes_on = text_.starts_with(ends_[0]);
      }
      if (!std::ranges::all_of(row.cells, is_blank)) rows.push_back(std::move(row));
    }
    return rows;
  }

  /// The first line with a cell whose quotes do not close at its end, or 0.
  int64_t broken_line() const { return broken_line_; }
  bool has_bare_quotes() const { return has_bare_quotes_; }

 private:
  std::string_view skip(size_t count) {
    const std::string_view part = text_.substr(0, count);
    line_ += std::ranges::count(part, '\n');
    text_.remove_prefix(part.size());
    return part;
  }

  bool opens_quote() const {
    return text_.find_first_not_of(' ') < text_.size() && text_[text_.find_first_not_of(' ')] == '"';
  }

  std::string plain_cell() {
    const std::string_view cell = skip(text_.find_first_of(ends_));
    has_bare_quotes_ = has_bare_quotes_ || cell.find('"') != std::string_view::npos;
    return std::string(cell);
  }

  std::string quoted_cell() {
    const int64_t first_line = line_;
    skip(text_.find('"') + 1);
    std::string cell(skip(text_.find('"')));
    while (text_.starts_with("\"\"")) {
      skip(2);
      (cell += '"') += skip(text_.find('"'));
    }
    const bool closes = skip(1) == "\"" && trim(skip(text_.find_first_of(ends_))).empty();
    if (!closes && broken_line_ == 0) broken_line_ = first_line;
    return cell;
  }

  std::string_view text_;
  std::string ends_;
  bool honours_quotes_;
  int64_t line_;
  int64_t broken_line_ = 0;
  bool has_bare_quotes_ = false;
};

/// A table from its heading on.
struct Body {
  std::string_view text;
  char separator = ',';
  int64_t line = 1;
};

/// The heading is the early line that names most of the columns, which passes over titles and Excel's `sep=;`.
Body find_heading(std::string_view text, const std::vector<std::string>& columns) {
  constexpr int64_t kMostTitleLines = 50;
  Body best{text};
  std::pair<int64_t, size_t> best_fit;
  for (int64_t line = 1; line <= kMostTitleLines && !text.empty(); ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    for (const char separator : {',', '\t', ';'}) {
      for (const TableRow& row : Splitter(first, separator, true).rows()) {
        const auto is_named = [&](const std::string& column) {
          return std::ranges::any_of(
              row.cells, [&](const std::string& cell) { return lowercase(trim(cell)) == lowercase(column); });
        };
        // Within one line, the separator that gives most cells wins.
        const std::pair<int64_t, size_t> fit{std::ranges::count_if(columns, is_named), row.cells.size()};
        if (fit.first <= best_fit.first && (fit <= best_fit || (best_fit.second > 0 && line != best.line))) continue;
        best = {text, separator, line};
        best_fit = fit;
      }
    }
    text.remove_prefix(std::min(text.size(), first.size() + 1));
  }
  return best;
}

std::vector<TableRow> split_rows(const Body& body, const fs::path& path) {
  const auto& [text, separator, line] = body;
  Splitter splitter(text, separator, /*honours_quotes=*/true, line);
  std::vector<TableRow> rows = splitter.rows();
  // Spreadsheets quote every cell that has a quote, and most other writers of tabs none.
  if (separator == '\t' && (splitter.broken_line() > 0 || splitter.has_bare_quotes()))
    return Splitter(text, separator, false, line).rows();
  if (splitter.broken_line() > 0) {
    throw InputError("{}:{}: a quoted cell does not end at its closing quote; write a quote inside it as \"\"",
                     path.string(), splitter.broken_line());
  }
  return rows;
}

size_t find_column(const TableRow& heading, const std::string& column, const fs::path& path) {
  std::vector<std::string> names;
  names.reserve(heading.cells.size());
  for (const std::string& cell : heading.cells) names.emplace_back(trim(cell));
  if (std::ranges::count(names, column) > 1)
    throw InputError("{}:{}: two columns are named {}; rename one", path.string(), heading.line, column);
  auto found = std::ranges::find(names, column);
  if (found == names.end()) found = std::ranges::find(names, lowercase(column), lowercase);
  if (found == names.end())
    throw InputError("{}:{}: there is no column {}; {}", path.string(), heading.line, column, suggest(column, names));
  return static_cast<size_t>(found - names.begin());
}

std::vector<TableRow> read_separated(std::string_view text, const std::vector<std::string>& columns,
                                     const fs::path& path) {
  const std::vector<TableRow> all = split_rows(find_heading(text, columns), path);
  if (all.empty()) throw InputError("{} is empty; a table needs a heading and rows", path.string());
  std::vector<size_t> places;
  places.reserve(columns.size());
  for (const std::string& column : columns) places.push_back(find_column(all.at(0), column, path));
  const size_t width = all.front().cells.size();

  std::vector<TableRow> rows;
  for (const auto& [line, cells] : std::span(all).subspan(1)) {
    const auto extra = std::span(cells).subspan(std::min(width, cells.size()));
    if (cells.size() <= std::ranges::max(places) || !std::ranges::all_of(extra, is_blank)) {
      throw InputError(
          "{}:{}: this row has {} cells and the heading {}; fill it in, or quote text that holds the separator",
          path.string(), line, cells.size(), width);
    }
    TableRow& row = rows.emplace_back(line);
    for (const size_t place : places) row.cells.push_back(cells[place]);
  }
  return rows;
}

std::vector<TableRow> read_json_lines(std::string_view text, const std::vector<std::string>& columns,
                                      const fs::path& path) {
  std::vector<TableRow> rows;
  for (int64_t line = 0; const std::string& one : split(text, '\n')) {
    ++line;
    if (is_blank(one)) continue;
    const Json object = parse_json(one);
    if (!object.is_object())
      throw InputError("{}:{}: this is not a JSON object; write a whole one on each line", path.string(), line);
    TableRow heading{line};
    std::vector<Json> values;
    for (const auto& [key, value] : object.items()) {
      heading.cells.push_back(key);
      values.push_back(value.is_null() ? Json("") : value);
    }
    TableRow& row = rows.emplace_back(line);
    for (const std::string& column : columns) {
      const Json& value = values[find_column(heading, column, path)];
      if (value.is_structured())
        throw InputError("{}:{}: {} must be text or a number; got a {}", path.string(), line, column,
                         value.type_name());
      row.cells.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  return rows;
}

}  // namespace

std::vector<TableRow> read_table(const fs::path& path, const std::vector<std::string>& columns) {
  const std::string text = read_text(path);
  const bool is_json = trim(text).starts_with('{') || trim(text).starts_with('[');
  return is_json ? read_json_lines(text, columns, path) : read_separated(text, columns, path);
}

}  // namespace stoker
