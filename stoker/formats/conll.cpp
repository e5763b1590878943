#include "stoker/formats/conll.h"

#include <algorithm>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

constexpr size_t kConllUColumns = 10;
constexpr std::array kTagHeadings{"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags"};

std::vector<std::string> conll_cells(std::string_view line) {
  const bool has_tabs = line.find('\t') != std::string_view::npos;
  std::vector<std::string> cells = split(line, has_tabs ? '\t' : ' ');
  for (std::string& cell : cells) cell = std::string(trim(cell));
  if (!has_tabs) std::erase(cells, "");
  return cells;
}

[[noreturn]] void fail_for_width(const LineReader& lines, size_t found, size_t needed) {
  throw InputError(
      "{}:{}: this line has {} column{}, and needs {}. Put a word and its tag on each line, with a tab between them, "
      "and a blank line after each sentence",
      lines.name(), lines.number(), found, found == 1 ? "" : "s", needed);
}

}  // namespace

void read_conll(const fs::path& path, const Encoding& encoding, ConllColumns columns,
                const std::function<void(TaggedSentence)>& visit) {
  TaggedSentence sentence;
  size_t width = 0;
  for (LineReader lines(path, encoding); const std::optional<std::string> text = lines.next();) {
    const std::string_view line = std::string_view(*text).substr(0, text->find_last_not_of(" \t") + 1);
    if (line.empty() && !sentence.words.empty()) visit(std::exchange(sentence, {}));
    if (line.empty() || line.starts_with("-DOCSTART-")) continue;
    const std::vector<std::string> cells = conll_cells(line);
    // "# O" is a word with its tag, if the other lines have two columns too.
    if (sentence.words.empty() && line.starts_with("# ") &&
        (cells.size() != width || line.find(" = ") != std::string_view::npos))
      continue;
    if (cells.size() == kConllUColumns && cells[0].find_first_of("-.") != std::string::npos && columns.word > 0)
      continue;

    if (width == 0) width = cells.size();
    const size_t tag = columns.tag.value_or(std::max<size_t>(1, width - 1));
    if (cells.size() != width || std::max(columns.word, tag) >= width)
      fail_for_width(lines, cells.size(), std::max({width, columns.word + 1, tag + 1}));
    if (lines.number() == 1 && std::ranges::count(kTagHeadings, lowercase(cells[tag])) > 0) continue;
    if (sentence.words.empty()) sentence.line = lines.number();
    sentence.words.push_back(cells[columns.word]);
    sentence.tags.push_back(cells[tag]);
  }
  if (!sentence.words.empty()) visit(std::move(sentence));
}

}  // namespace stoker
