#include "stoker/text/jinja/characters.h"

#include <unicode/locid.h>
#include <unicode/stringoptions.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <cstring>

namespace stoker::jinja {

char32_t next_code_point(std::string_view text, size_t& at) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  UChar32 code_point = 0;
  // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): the condition is inside ICU's macro.
  U8_NEXT_OR_FFFD(bytes, at, text.size(), code_point);
  return static_cast<char32_t>(code_point);
}

size_t count_code_points(std::string_view text) {
  size_t count = 0;
  for (size_t at = 0; at < text.size(); ++count) next_code_point(text, at);
  return count;
}

std::string to_utf8(char32_t code_point) {
  std::string bytes;
  icu::UnicodeString(static_cast<UChar32>(code_point)).toUTF8String(bytes);
  return bytes;
}

bool is_white_space(char32_t code_point) {
  if (code_point < 0x80) return (code_point >= 9 && code_point <= 13) || (code_point >= 28 && code_point <= 32);
  constexpr std::u32string_view kOthers = U"\x85\xa0\x1680\x2028\x2029\x202f\x205f\x3000";
  return (code_point >= 0x2000 && code_point <= 0x200a) || kOthers.find(code_point) != std::u32string_view::npos;
}

size_t skip_white_space(std::string_view text, size_t at) {
  for (size_t next = at; next < text.size() && is_white_space(next_code_point(text, next));) at = next;
  return at;
}

size_t size_without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && U8_IS_TRAIL(text[last])) --last;
    if (skip_white_space(text, last) != text.size()) break;
    text = text.substr(0, last);
  }
  return text.size();
}

size_t find_substring(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  if (from >= text.size()) return std::string_view::npos;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

std::string to_upper_case(std::string_view text) {
  std::string bytes;
  icu::UnicodeString::fromUTF8(text).toUpper(icu::Locale::getRoot()).toUTF8String(bytes);
  return bytes;
}

std::string to_lower_case(std::string_view text) {
  std::string bytes;
  icu::UnicodeString::fromUTF8(text).toLower(icu::Locale::getRoot()).toUTF8String(bytes);
  return bytes;
}

std::string to_title_case(std::string_view text) {
  std::string bytes;
  icu::UnicodeString::fromUTF8(text)
      .toTitle(nullptr, icu::Locale::getRoot(), U_TITLECASE_WHOLE_STRING)
      .toUTF8String(bytes);
  return bytes;
}

}  // namespace stoker::jinja
