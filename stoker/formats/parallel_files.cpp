#include "stoker/formats/parallel_files.h"

#include <algorithm>
#include <array>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

/// Whether a spreadsheet quoted every cell, going by the first lines.
bool quotes_all_cells(const fs::path& path) {
  constexpr int kLinesToSee = 100;
  LineReader lines(path);
  for (int seen = 0; const auto line = lines.next();) {
    if (trim(*line).empty()) continue;
    if (!line->starts_with('"') || !line->ends_with('"') || line->find("\"\t\"") == std::string::npos) return false;
    if (++seen == kLinesToSee) break;
  }
  return true;
}

/// Takes a cell that a spreadsheet quoted, as one of all or for a tab or a quote inside it. Other quotes are the
/// sentence's own.
std::optional<std::string> take_quoted(std::string_view& rest, bool all_are_quoted) {
  if (!rest.starts_with('"')) return std::nullopt;
  std::string cell;
  for (size_t i = 1; i < rest.size(); cell += rest[i++]) {
    if (rest[i] != '"') continue;
    if (rest.substr(++i).starts_with('"')) continue;  // A doubled quote stands for one.
    if (i < rest.size() && rest[i] != '\t') break;
    if (!all_are_quoted && cell.find_first_of("\t\"") == std::string::npos) break;
    rest.remove_prefix(i);
    return cell;
  }
  return std::nullopt;
}

std::vector<std::string> unquoted_cells(std::string_view rest, bool all_are_quoted) {
  std::vector<std::string> cells;
  while (true) {
    if (std::optional<std::string> quoted = take_quoted(rest, all_are_quoted)) {
      cells.push_back(std::move(*quoted));
    } else {
      rest.remove_prefix(cells.emplace_back(rest.substr(0, rest.find('\t'))).size());
    }
    if (rest.empty()) return cells;
    rest.remove_prefix(1);
  }
}

/// A quote that opens in the source and one that closes in the target look like one quoted cell. `expected` decides.
std::vector<std::string> cells_of(const std::string& line, size_t expected, bool all_are_quoted) {
  std::vector<std::string> cells = unquoted_cells(line, all_are_quoted);
  if (cells.size() < expected) return split(line, '\t');
  return cells;
}

size_t place_of(const std::string& column, std::vector<std::string> first_line, const fs::path& path, int64_t line) {
  if (const auto number = parse_number(column)) {
    if (*number >= 1 && *number <= static_cast<double>(first_line.size())) return static_cast<size_t>(*number) - 1;
    throw InputError(
        "{}:{}: there is no column {}, since this line has {}; put a tab between a sentence and its translation, or "
        "give two files as {{source, target}}",
        path.string(), line, column, first_line.size());
  }
  for (std::string& name : first_line) name = std::string(trim(name));
  const auto found = std::ranges::find(first_line, column);
  if (found == first_line.end())
    throw InputError("{}:{}: there is no column {}; {}", path.string(), line, column, suggest(column, first_line));
  return static_cast<size_t>(found - first_line.begin());
}

void pass_on(const SentencePair& pair, const PairHandler& handle) {
  if (!trim(pair.source).empty() || !trim(pair.target).empty()) handle(pair);
}

}  // namespace

void read_aligned_files(const fs::path& source, const fs::path& target, const PairHandler& handle) {
  std::array readers{LineReader(source), LineReader(target)};
  std::array<int64_t, 2> counts{};
  bool has_unpaired_text = false;
  while (true) {
    std::array lines{readers[0].next(), readers[1].next()};
    auto& [first, second] = lines;
    if (!first && !second) break;
    counts[0] += first ? 1 : 0;
    counts[1] += second ? 1 : 0;
    if (first && second) {
      pass_on({std::move(*first), std::move(*second), counts[0]}, handle);
    } else if (!trim(first.value_or(second.value_or(""))).empty()) {
      has_unpaired_text = true;
    }
  }
  if (has_unpaired_text) {
    throw InputError("{} has {} lines, but {} has {}; each line of one must translate the same line of the other",
                     source.string(), counts[0], target.string(), counts[1]);
  }
}

void read_tabbed_file(const fs::path& path, const std::vector<std::string>& columns, const PairHandler& handle) {
  const bool all_are_quoted = quotes_all_cells(path);
  LineReader lines(path);
  int64_t first_line = 0;
  size_t width = 2;
  std::array<size_t, 2> places{};
  for (int64_t number = 1; const auto line = lines.next(); ++number) {
    if (trim(*line).empty()) continue;
    const std::vector<std::string> cells = cells_of(*line, width, all_are_quoted);
    if (first_line == 0) {
      first_line = number;
      width = cells.size();
      places = {place_of(columns.at(0), cells, path, number), place_of(columns.at(1), cells, path, number)};
      if (!parse_number(columns[0]) || !parse_number(columns[1])) continue;
    }
    if (cells.size() != width) {
      throw InputError(
          "{}:{}: this line has {} cell{}, but line {} has {}; keep each pair on one line, quote a sentence that has a "
          "tab inside, or give two files as {{source, target}}",
          path.string(), number, cells.size(), cells.size() == 1 ? "" : "s", first_line, width);
    }
    pass_on({cells[places[0]], cells[places[1]], number}, handle);
  }
}

}  // namespace stoker
