#include "stoker/formats/parallel_files.h"

#include <algorithm>
#include <array>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

/// Calls `handle` unless the pair is blank. The target keeps its no-break spaces, which languages such as French use.
void handle_unless_blank(SentencePair pair, const PairHandler& handle) {
  pair.source = with_plain_spaces(std::move(pair.source));
  if (!trim(pair.source).empty() || !trim(pair.target).empty()) handle(pair);
}

}  // namespace

void read_aligned_files(const fs::path& source, const fs::path& target, const Encoding& encoding,
                        const PairHandler& handle) {
  std::array readers{LineReader(source, encoding), LineReader(target, encoding)};
  std::array<int64_t, 2> counts{};
  bool has_unpaired_text = false;
  while (true) {
    std::array lines{readers[0].next(), readers[1].next()};
    auto& [first, second] = lines;
    if (!first && !second) break;
    counts[0] += first ? 1 : 0;
    counts[1] += second ? 1 : 0;
    if (first && second) {
      handle_unless_blank({std::move(*first), std::move(*second), counts[0]}, handle);
    } else if (!trim(first.value_or(second.value_or(""))).empty()) {
      has_unpaired_text = true;
    }
  }
  if (has_unpaired_text) {
    throw InputError("{} has {} lines, but {} has {}; each line of one must translate the same line of the other",
                     source.string(), counts[0], target.string(), counts[1]);
  }
}

void read_pair_table(const fs::path& path, const TableRequest& request, const PairHandler& handle) {
  const bool has_default_columns =
      request.columns == std::vector<std::string>{"1", "2"} && request.rules == TableRequest::Rules::kCurrent;
  int64_t rows = 0;
  int64_t numbered = 0;
  read_table(path, request, [&](TableRow row) {
    ++rows;
    numbered +=
        has_default_columns && row.width > 2 && (parse_number(row.cells[0]) || parse_number(row.cells[1])) ? 1 : 0;
    handle_unless_blank({std::move(row.cells.at(0)), std::move(row.cells.at(1)), row.line}, handle);
  });
  if (2 * numbered > rows) {
    throw InputError(
        "{}: one of the first two columns holds numbers, as an index does; set data.columns to those of the sentences, "
        "such as [2, 3] or [en, de]",
        path.string());
  }
}

}  // namespace stoker
