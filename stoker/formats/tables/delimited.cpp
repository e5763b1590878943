#include "stoker/formats/tables/delimited.h"

#include <unicode/uloc.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/tables/cells.h"
#include "stoker/formats/tables/columns.h"

namespace stoker {
namespace {

using Rules = TableRequest::Rules;

constexpr std::string_view kSeparators = "\t,;|";
/// How many lines are searched for the start of the table.
constexpr size_t kLinesToSearch = 50;

/// Describes where a table starts, and how its rows are split.
struct Dialect {
  size_t title_lines = 0;
  char separator = '\t';
  size_t width = 0;
  bool has_heading = false;
};

/// Finds the heading: the first line that names the most of the requested columns. This skips titles and Excel's
/// `sep=;`. Returns its dialect and the number of columns that it names.
std::pair<Dialect, size_t> find_heading(LineBuffer& lines, const std::vector<std::string>& columns) {
  Dialect best;
  size_t most_named = 0;
  for (size_t ahead = 0; ahead < kLinesToSearch && lines.peek(ahead) != nullptr; ++ahead) {
    for (const char separator : kSeparators) {
      const std::vector<std::string> cells = split_row(lines, ahead, separator).cells;
      std::set<std::string> names;
      for (const std::string& cell : cells) names.insert(fold_case(cell.substr(0, 1000)));
      const auto named = static_cast<size_t>(
          std::ranges::count_if(columns, [&](const std::string& column) { return names.contains(fold_case(column)); }));
      const bool is_wider =
          named == most_named && cells.size() > best.width && (ahead == best.title_lines || best.width == 1);
      if (named <= most_named && (!is_wider || (named > 0 && ahead != best.title_lines))) continue;
      best = {ahead, separator, cells.size(), /*has_heading=*/true};
      most_named = named;
    }
  }
  return {best, most_named};
}

/// Finds the dialect of a table without a heading. The separator is the one that gives the most rows of equal width at
/// the start of the file.
Dialect find_regular_rows(LineBuffer& lines) {
  Dialect best{.width = 1};
  int64_t most_rows = 0;
  char tied_separator = 0;
  for (const char separator : kSeparators) {
    std::map<size_t, std::pair<int64_t, size_t>> by_width;  // The number of rows, and where the first one is.
    int64_t rows = 0;
    for (size_t ahead = 0; ahead < 2 * kLinesToSearch && lines.peek(ahead) != nullptr;) {
      const SplitRow row = split_row(lines, ahead, separator);
      const size_t first = std::exchange(ahead, ahead + row.lines);
      if (row.is_blank()) continue;
      ++rows;
      if (row.cells.size() > 1) ++by_width.try_emplace(row.cells.size(), 0, first).first->second.first;
    }
    for (const auto& [width, found] : by_width) {
      const auto [count, first] = found;
      if (count == most_rows && separator != best.separator) tied_separator = separator;
      if (count <= most_rows) continue;
      best = {first, separator, width};
      most_rows = count;
      tied_separator = 0;
    }
    if (separator == '\t' && 2 * most_rows >= rows) return best;  // Sentences have commas, but rarely tabs.
  }
  if (tied_separator != 0) {
    throw InputError(
        "{}: both {:?} and {:?} could separate the cells of this table; add a heading, and name the columns",
        lines.place(), best.separator, tied_separator);
  }
  return best;
}

/// pandas writes the heading `0,1,2` for columns that have no names.
bool is_numbered_heading(std::vector<std::string> cells) {
  if (cells.front().empty()) cells.erase(cells.begin());  // This is the index column.
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i)) return false;
  }
  return cells.size() > 1;
}

/// Whether the cells are all common column names, or all language codes.
bool is_usual_heading(const std::vector<std::string>& cells) {
  static const std::set<std::string> kNames{"category", "class",     "input",       "label", "output",
                                            "sentence", "sentiment", "source",      "src",   "target",
                                            "text",     "tgt",       "translation", "trg"};
  std::set<std::string> languages;
  for (const char* const* code = uloc_getISOLanguages(); *code != nullptr; ++code) {
    if (std::string_view(*code).size() == 2) languages.emplace(*code);
  }
  const auto has_all = [&](const std::set<std::string>& names) {
    return std::ranges::all_of(cells, [&](const std::string& cell) { return names.contains(fold_case(cell)); });
  };
  // A language code is all lowercase or all uppercase, which tells `hi` and `NO` from the sentences "Hi" and "No".
  const auto is_in_one_case = [](const std::string& cell) {
    return cell.size() == 2 && (cell[0] < 'a') == (cell[1] < 'a');
  };
  return has_all(kNames) ||
         (cells.size() > 1 && cells[0] != cells[1] && has_all(languages) && std::ranges::all_of(cells, is_in_one_case));
}

Dialect find_dialect(LineBuffer& lines, const std::vector<std::string>& columns) {
  const auto [heading, named] = find_heading(lines, columns);
  if (!std::ranges::all_of(columns, [](const std::string& column) { return numbered_column(column).has_value(); }))
    return heading;
  const bool names_numbers = named == columns.size() && heading.title_lines == 0 &&
                             is_numbered_heading(split_row(lines, 0, heading.separator).cells);
  if (names_numbers) return heading;
  Dialect dialect = find_regular_rows(lines);
  // A line with too many cells is a malformed row, not a title.
  for (size_t ahead = 0; ahead < dialect.title_lines; ++ahead) {
    if (split_row(lines, ahead, dialect.separator).cells.size() > dialect.width) dialect.title_lines = ahead;
  }
  return dialect;
}

class DelimitedReader {
 public:
  DelimitedReader(LineBuffer& lines, const TableRequest& request)
      : lines_(lines),
        request_(request),
        dialect_(find_dialect(lines, request.columns.empty() ? request.possible_columns : request.columns)) {
    lines.drop(dialect_.title_lines);
    if (dialect_.has_heading) {
      const SplitRow heading = split_row(lines, 0, dialect_.separator);
      take_heading(heading.cells);
      if (dialect_.title_lines > 0)
        log::info("{}: this is the heading, so the lines above it are skipped", lines.place());
      lines.drop(heading.lines);
    } else {
      number_columns();
      if (dialect_.title_lines > 0) log::info("{}: the rows start here, so the lines above are skipped", lines.place());
    }
    if (dialect_.separator != '\t') return;
    const std::array tests{uses_spreadsheet_quotes, has_only_spreadsheet_quotes, quotes_every_cell};
    spreadsheet_quotes_ = tests.at(static_cast<size_t>(request.rules))(lines);
  }

  void read(const RowVisitor& visit) {
    for (size_t used = 0; lines_.peek(0) != nullptr; lines_.drop(used)) {
      const SplitRow row = split_current();
      used = row.lines;
      // pandas writes an empty text as "" if it is the only cell, and such a row needs a prediction too.
      const bool is_empty_text = request_.keeps_all_columns && dialect_.width == 1 && row.quoted.front();
      if (row.is_blank() && !is_empty_text) continue;
      if (repeats_heading(row.cells)) {
        if (dialect_.has_heading) take_heading(row.cells);  // Concatenated files may order their columns differently.
        continue;
      }
      check_width(row.cells);
      check_stray_quotes(row);
      visit(select(row.cells));
    }
  }

 private:
  void take_heading(const std::vector<std::string>& cells) {
    names_ = cells;
    indices_.clear();
    for (const std::string& column : request_.columns) indices_.push_back(find_column(names_, column, lines_.place()));
    remember_heading(cells);
  }

  void remember_heading(const std::vector<std::string>& cells) {
    heading_.clear();
    for (const std::string& cell : cells) heading_.insert(lowercase(trim(cell)));
  }

  void number_columns() {
    for (size_t i = 0; i < dialect_.width; ++i) names_.push_back(std::to_string(i + 1));
    for (const std::string& column : request_.columns) {
      indices_.push_back(numbered_column(column).value_or(0));
      if (indices_.back() < dialect_.width) continue;
      throw MissingColumn(
          "{}: there is no column {}, because the rows have {} cell{}; put a tab or a comma between cells",
          lines_.place(), column, dialect_.width, dialect_.width == 1 ? "" : "s");
    }
    const std::vector<std::string> first = split_row(lines_, 0, dialect_.separator).cells;
    if (request_.rules != Rules::kCurrent || first.size() != dialect_.width || !is_usual_heading(select(first).cells))
      return;
    log::info("{}: this line is a heading, so it is skipped", lines_.place());
    remember_heading(first);
  }

  SplitRow split_current() const {
    if (dialect_.separator == '\t' && request_.rules == Rules::kFormat1Texts)
      return spreadsheet_quotes_ ? split_row(lines_, 0, '\t') : SplitRow{split(*lines_.peek(0), '\t')};
    if (dialect_.separator == '\t') return split_tabbed_row(lines_, dialect_.width, spreadsheet_quotes_);
    SplitRow row = split_row(lines_, 0, dialect_.separator);
    if (row.has_open_quote) {
      throw InputError(R"({}: a quoted cell does not end at its closing quote; write a quote inside it as "")",
                       lines_.place());
    }
    return row;
  }

  bool repeats_heading(const std::vector<std::string>& cells) const {
    // In a table with one column, a repeat of the heading's word is more likely to be data.
    if (request_.rules != Rules::kCurrent || (dialect_.has_heading && dialect_.width == 1)) return false;
    if (cells.size() != heading_.size() || !heading_.contains(lowercase(trim(cells.front())))) return false;
    std::multiset<std::string> names;
    for (const std::string& cell : cells) names.insert(lowercase(trim(cell)));
    return names == heading_;
  }

  /// Below a heading, a row may lack cells at its end that were not requested.
  void check_width(const std::vector<std::string>& cells) const {
    const size_t least = dialect_.has_heading && !indices_.empty() ? std::ranges::max(indices_) + 1 : dialect_.width;
    bool fits = cells.size() >= least;
    // In a row that is too wide, text in a trailing unnamed column has spilled over from the column before it.
    size_t named = dialect_.width;
    while (named > least && cells.size() > dialect_.width && trim(names_[named - 1]).empty()) --named;
    for (size_t i = named; i < cells.size(); ++i) fits &= trim(cells[i]).empty();
    if (fits) return;
    throw InputError("{}: this row has {} cell{}, but {} {}; fill it in, or quote text that holds {:?} or a line break",
                     lines_.place(), cells.size(), cells.size() == 1 ? "" : "s",
                     dialect_.has_heading ? "the heading has" : "the other rows have", dialect_.width,
                     dialect_.separator);
  }

  /// Throws if stray quotes have merged several rows. A quote at the start of one text and another at the end of a
  /// later one turn all rows between them into one valid cell. The sign of this is that each line of the cell has the
  /// table's width and a label that other rows have too.
  void check_stray_quotes(const SplitRow& row) {
    constexpr size_t kMostLabels = 1000;
    if (indices_.size() < 2 || request_.rules != Rules::kCurrent) return;
    if (labels_.size() < kMostLabels) labels_.insert(row.cells[indices_.back()]);
    if (row.lines == 1) return;
    for (size_t i = 0; i < row.lines; ++i) {
      const std::vector<std::string> cells =
          i == 0 ? split(*lines_.peek(0), dialect_.separator) : split_row(lines_, i, dialect_.separator).cells;
      if (cells.size() != dialect_.width || !labels_.contains(cells[indices_.back()])) return;
    }
    throw InputError(
        R"({}: a quote opens here and closes {} lines later, but each of those lines looks like a row; put such a text in quotes, and write a quote inside it as "")",
        lines_.place(), row.lines - 1);
  }

  TableRow select(const std::vector<std::string>& cells) const {
    TableRow row{.line = lines_.number(), .width = dialect_.width};
    for (const size_t index : indices_) row.cells.push_back(cells[index]);
    for (size_t i = 0; request_.keeps_all_columns && i < std::min(cells.size(), names_.size()); ++i) {
      const std::string name(trim(names_[i]));
      if (name.empty() && cells[i].empty()) continue;
      row.all[name.empty() || row.all.contains(name) ? std::to_string(i + 1) : name] = cells[i];
    }
    return row;
  }

  LineBuffer& lines_;
  const TableRequest& request_;
  Dialect dialect_;
  bool spreadsheet_quotes_ = true;
  std::vector<std::string> names_;
  std::multiset<std::string> heading_;  // It is kept to recognise a repeated heading in concatenated files.
  std::set<std::string> labels_;        // Some values of the last requested column.
  std::vector<size_t> indices_;         // The indices of the requested columns.
};

}  // namespace

void read_delimited(LineBuffer& lines, const TableRequest& request, const RowVisitor& visit) {
  DelimitedReader(lines, request).read(visit);
}

}  // namespace stoker
