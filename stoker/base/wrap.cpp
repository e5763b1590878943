#include "stoker/base/wrap.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <vector>

#include "stoker/base/text.h"

namespace stoker {
namespace {

constexpr int kWidestField = 32;
constexpr size_t kMaxWordsInPath = 16;

int code_point_width(UChar32 character) {
  if (character == '\t') return 8;  // This is the most that a tab can take.
  if (character < 0x300) return 1;
  if ((U_GET_GC_MASK(character) & (U_GC_MN_MASK | U_GC_ME_MASK | U_GC_CF_MASK)) != 0) return 0;
  const int32_t width = u_getIntPropertyValue(character, UCHAR_EAST_ASIAN_WIDTH);
  return width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
}

/// Returns whether text with spaces in it, such as "My Photos/cat.jpg:", is or starts with the name of a real file.
/// Messages do not quote their paths, so only the file system can tell.
bool is_path_with_spaces(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(".,;)") + 1);
  if (text.find_first_of("/.") == std::string_view::npos) return false;
  std::error_code absent;
  return std::filesystem::exists(text.substr(0, text.find_first_of("/:", text.rfind(' '))), absent);
}

/// Splits a line into words, and decides between which of them it may be broken.
class LineBreaks {
 public:
  /// `room` is the width that is left on a continuation line.
  LineBreaks(std::string_view line, int room) : room_(room) {
    for (size_t begin = 0; (begin = line.find_first_not_of(' ', begin)) != std::string_view::npos;) {
      words_.push_back(line.substr(begin, line.find(' ', begin) - begin));
      begin += words_.back().size();
    }
    joins_next_.resize(words_.size());
    join_fields();
    for (size_t i = 0; i < words_.size(); ++i) {
      join_quantity(i);
      join_backticks(i);
      join_quotation(i);
      join_command(i);
      join_path(i);
    }
  }

  /// Returns the parts of the line that must not be broken, as views into it.
  std::vector<std::string_view> chunks() const {
    std::vector<std::string_view> chunks;
    for (size_t first = 0, last = 0; last < words_.size(); ++last) {
      if (joins_next_[last]) continue;
      chunks.push_back(between(first, last));
      first = last + 1;
    }
    return chunks;
  }

 private:
  std::string_view between(size_t first, size_t last) const { return {words_[first].begin(), words_[last].end()}; }

  bool is_short(std::string_view text) const { return display_width(text) <= std::min(kWidestField, room_); }

  void join(size_t first, size_t last) {
    for (size_t i = first; i < last; ++i) joins_next_[i] = true;
  }

  void join_fields() {
    for (size_t first = 0, last = 0; last < words_.size(); ++last) {
      if (last + 1 < words_.size() && words_[last + 1].begin() - words_[last].end() == 1) continue;
      if (is_short(between(first, last))) join(first, last);
      first = last + 1;
    }
  }

  /// Keeps a number with its unit, as in "26.4 MB".
  void join_quantity(size_t i) {
    constexpr std::array<std::string_view, 8> kUnitSymbols{"s", "min", "h", "B", "kB", "MB", "GB", "TB"};
    if (i == 0 || std::isdigit(static_cast<unsigned char>(words_[i - 1].back())) == 0) return;
    if (std::ranges::count(kUnitSymbols, words_[i].substr(0, words_[i].find_first_of(".,:;)"))) > 0) join(i - 1, i);
  }

  void join_backticks(size_t first) {
    if (!words_[first].starts_with('`') || std::ranges::count(words_[first], '`') > 1) return;
    for (size_t last = first + 1; last < words_.size(); ++last) {
      if (words_[last].find('`') == std::string_view::npos) continue;
      join(first, last);
      return;
    }
  }

  /// Keeps short text in quotes or square brackets together, as in '2 epochs' or [a number].
  void join_quotation(size_t first) {
    const std::string_view rest = between(first, words_.size() - 1);
    if (rest.find_first_of("'\"[") != 0) return;
    const size_t length = rest.find(rest.front() == '[' ? ']' : rest.front(), 1);
    if (length == std::string_view::npos || !is_short(rest.substr(0, length + 1))) return;
    for (size_t i = first; between(first, i).size() <= length; ++i) join(i, i + 1);
  }

  /// A command without backticks ends with the line, or at the first punctuation mark outside shell quotes.
  void join_command(size_t first) {
    if (words_[first] != "stoker" && words_[first] != "srun") return;
    bool is_quoted = false;
    for (size_t i = first; i + 1 < words_.size(); ++i) {
      if (std::ranges::count(words_[i], '\'') % 2 == 1) is_quoted = !is_quoted;
      if (!is_quoted && words_[i].find_last_of(".,;") == words_[i].size() - 1) return;
      join(i, i + 1);
    }
  }

  void join_path(size_t first) {
    for (size_t last = first + 1; last < std::min(words_.size(), first + kMaxWordsInPath); ++last) {
      if (is_path_with_spaces(between(first, last))) join(first, last);
    }
  }

  int room_;
  std::vector<std::string_view> words_;
  std::vector<bool> joins_next_;
};

std::string wrap_line(std::string_view line, int columns, std::string continuation) {
  if (display_width(line) <= columns) return std::string(line);
  if (display_width(continuation) > columns / 2) continuation = "    ";
  const int room = columns - display_width(continuation);
  std::string wrapped;
  int used = 0;
  std::string_view previous = line.substr(0, 0);
  for (const std::string_view chunk : LineBreaks(line, room).chunks()) {
    const std::string_view gap(previous.end(), chunk.begin());
    const int width = display_width(chunk);
    std::string_view before = gap;
    if (!wrapped.empty() && used + display_width(gap) + width > columns) {
      wrapped += '\n';
      used = 0;
      // A long path goes without the indent if that makes it fit. A comment marker cannot be left out.
      before = width > room && width <= columns && trim(continuation).empty() ? std::string_view() : continuation;
    }
    wrapped.append(before).append(chunk);
    used += display_width(before) + width;
    previous = chunk;
  }
  return wrapped;
}

}  // namespace

int display_width(std::string_view text) {
  int width = 0;
  for (size_t i = 0; i < text.size();) {
    UChar32 character = 0;
    U8_NEXT(reinterpret_cast<const uint8_t*>(text.data()), i, text.size(), character);  // NOLINT: ICU's macro.
    width += code_point_width(character);
  }
  return width;
}

std::string wrap(std::string_view text, int columns, std::optional<std::string_view> continuation) {
  if (columns <= 0) return std::string(text);
  std::string wrapped;
  for (const std::string& line : split(text, '\n')) {
    const std::string hanging = line.substr(0, line.find_first_not_of(' ')) + "  ";
    wrapped += wrap_line(line, columns, std::string(continuation.value_or(hanging))) + '\n';
  }
  wrapped.pop_back();
  return wrapped;
}

std::string truncate_line(std::string_view line, int columns) {
  const std::string first = split(wrap(line, columns, ""), '\n').front();
  return display_width(first) <= columns ? first : "";
}

}  // namespace stoker
