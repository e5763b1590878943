#include "stoker/text/bpe/pattern.h"

#include <unicode/regex.h>

#include <algorithm>
#include <cctype>
#include <ctime>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/text/bpe/characters.h"

namespace stoker::bpe {
namespace {

constexpr size_t kMaxPatternBytes = 10'000;
/// ICU's offsets have 32 bits.
constexpr size_t kMaxSearchedBytes = 1'000'000'000;

/// Returns the length of the escape at the start of `rest`, or 0 if Oniguruma and ICU read it differently.
size_t portable_escape_size(std::string_view rest) {
  if (rest.size() < 2) return 0;
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{") || rest.starts_with("\\x{"))
    return std::min(rest.find('}'), rest.size() - 1) + 1;
  const bool is_letter_or_digit = std::isalnum(static_cast<uint8_t>(rest[1])) != 0;
  return !is_letter_or_digit || std::string_view("sSdDrntfu").find(rest[1]) != std::string_view::npos ? 2 : 0;
}

/// Returns the first construct in `source` whose meaning in Oniguruma is not its meaning in ICU, if there is one.
std::optional<std::string_view> find_unportable_syntax(std::string_view source) {
  int open_sets = 0;
  for (std::string_view rest = source; !rest.empty();) {
    const auto starts_with_any = [&](std::initializer_list<std::string_view> starts) {
      return std::ranges::any_of(starts, [&](std::string_view start) { return rest.starts_with(start); });
    };
    const size_t size = rest[0] == '\\' ? portable_escape_size(rest) : 1;
    if (size == 0 || starts_with_any({"[:"})) return rest.substr(0, 2);
    if (open_sets > 0 ? starts_with_any({"--"}) : starts_with_any({"}+", "}?"})) return rest.substr(0, 2);
    if (open_sets == 0 && rest.starts_with("(?") && !starts_with_any({"(?:", "(?i:", "(?=", "(?!", "(?<", "(?>"}))
      return rest.substr(0, 3);
    open_sets += static_cast<int>(rest[0] == '[') - static_cast<int>(rest[0] == ']' && open_sets > 0);
    rest.remove_prefix(size);
  }
  return std::nullopt;
}

/// Restricts the character classes of a portable expression to Unicode 16, which is what Oniguruma knows. Otherwise
/// a newer ICU would split a text with a newer letter in other places than the model was trained on.
std::string with_unicode_16_classes(std::string_view source) {
  std::string pinned;
  for (std::string_view rest = source; !rest.empty();) {
    const std::string_view piece = rest.substr(0, rest[0] == '\\' ? portable_escape_size(rest) : 1);
    if (piece.starts_with("\\p") || piece == "\\d") {
      pinned += fmt::format("[{}&&\\p{{Age=16.0}}]", piece);
    } else if (piece.starts_with("\\P") || piece == "\\D") {
      pinned += fmt::format("[{}\\P{{Age=16.0}}]", piece);
    } else {
      pinned += piece;
    }
    rest.remove_prefix(piece.size());
  }
  return pinned;
}

/// Limits a search by the thread's CPU time. ICU's own limit counts only the points to which it can backtrack, and it
/// can scan the whole text between two of those.
struct SearchBudget {
  /// ICU calls this function at intervals, and stops the search if it returns false.
  static UBool has_time_left(const void* context, int32_t /*steps*/) {
    const auto& budget = *static_cast<const SearchBudget*>(context);
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    const double now = static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
    if (!budget.start) budget.start = now;
    return static_cast<UBool>(now - *budget.start < budget.seconds);
  }

  double seconds = 0;
  mutable std::optional<double> start;
};

}  // namespace

struct Pattern::Compiled {
  std::unique_ptr<icu::RegexPattern> regex;
};

Pattern::Pattern(std::string source, std::string file) : source_(std::move(source)), file_(std::move(file)) {
  if (source_.size() > kMaxPatternBytes) refuse(fmt::format("is longer than {} bytes", kMaxPatternBytes));
  if (const auto syntax = find_unportable_syntax(source_))
    refuse(fmt::format("uses \"{}\", which Stoker does not support", printable(*syntax)));
  UErrorCode status = U_ZERO_ERROR;
  // With these flags, "^", "$" and "." treat line breaks as they do in Oniguruma.
  std::unique_ptr<icu::RegexPattern> regex(icu::RegexPattern::compile(
      icu::UnicodeString::fromUTF8(with_unicode_16_classes(source_)), UREGEX_MULTILINE | UREGEX_UNIX_LINES, status));
  if (U_FAILURE(status) != 0) refuse(fmt::format("is not valid ({})", u_errorName(status)));
  compiled_ = std::make_shared<Compiled>(Compiled{std::move(regex)});
}

std::vector<Range> Pattern::find_all(std::string_view text) const {
  if (text.size() > kMaxSearchedBytes) {
    throw InputError("a text of {} is too long to tokenise; split it into texts of less than {}",
                     format_bytes(static_cast<double>(text.size())), format_bytes(kMaxSearchedBytes));
  }
  // ICU searches UTF-16 much faster than UTF-8.
  const icu::UnicodeString units = icu::UnicodeString::fromUTF8(text);
  const int64_t length = units.length();
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<icu::RegexMatcher> matcher(compiled_->regex->matcher(units, status));
  if (U_FAILURE(status) != 0) throw Error("ICU cannot search a text: {}", u_errorName(status));

  // A unit of the time limit is 10,000 steps. So this allows 500 for each character, and real expressions take
  // about 10.
  const SearchBudget budget{.seconds = 5 + 1e-5 * static_cast<double>(length)};
  matcher->setTimeLimit(static_cast<int32_t>(100 + length / 20), status);
  matcher->setStackLimit(static_cast<int32_t>(std::min<int64_t>((1 << 23) + 256 * length, 1 << 30)), status);
  matcher->setMatchCallback(SearchBudget::has_time_left, &budget, status);

  size_t byte = 0;
  int32_t unit = 0;
  const auto byte_offset = [&](int32_t target) {
    while (unit < target && byte < text.size()) unit += next_character(text, byte) > 0xffff ? 2 : 1;
    return static_cast<int64_t>(byte);
  };
  std::vector<Range> matches;
  while (matcher->find(status) != 0) {
    const int64_t begin = byte_offset(matcher->start(status));
    matches.push_back({begin, byte_offset(matcher->end(status))});
  }
  if (U_FAILURE(status) != 0) refuse(fmt::format("needs too much time or memory for a text of {} bytes", text.size()));
  return matches;
}

void Pattern::refuse(std::string_view problem) const {
  throw InputError("{}: the pre_tokenizer's regular expression \"{:.100}\" {}; choose a model with another tokenizer",
                   file_, printable(source_), problem);
}

}  // namespace stoker::bpe
