#include "stoker/base/unicode.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <utility>

#include "stoker/base/error.h"

namespace stoker {
namespace {

std::string normalize(std::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (const icu::Normalizer2* normalizer = form(status)) normalizer->normalizeUTF8(0, text, sink, nullptr, status);
  if (U_FAILURE(status) != 0) throw Error("ICU cannot normalise text: {}", u_errorName(status));
  return result;
}

/// Calls `visit` with each character and its bytes. The character is negative where the bytes are not UTF-8.
template <class Visit>
void for_each_code_point(std::string_view text, const Visit& visit) {
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    UChar32 character = 0;
    U8_NEXT(reinterpret_cast<const uint8_t*>(text.data()), end, text.size(), character);  // NOLINT: ICU's macro.
    visit(character, text.substr(begin, end - begin));
  }
}

}  // namespace

std::string with_plain_spaces(std::string text) {
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    for (size_t at = 0; (at = text.find(space, at)) != std::string::npos;) text.replace(at, space.size(), " ");
  }
  return text;
}

bool is_utf8(std::string_view text) {
  bool is_valid = true;
  for_each_code_point(text, [&](UChar32 character, std::string_view /*bytes*/) { is_valid &= character >= 0; });
  return is_valid;
}

std::string to_nfc(std::string_view text) { return normalize(text, icu::Normalizer2::getNFCInstance); }

std::string visible_form(std::string_view text) {
  std::string visible;
  bool follows_space = false;
  for_each_code_point(text, [&](UChar32 character, std::string_view bytes) {
    if (u_isUWhiteSpace(character) != 0) {
      follows_space = !visible.empty();
    } else if (u_charType(character) != U_CONTROL_CHAR &&
               u_hasBinaryProperty(character, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) == 0) {
      (visible += std::exchange(follows_space, false) ? " " : "") += bytes;
    }
  });
  return to_nfc(visible);
}

std::string fold_case(std::string_view text) {
  return normalize(visible_form(text), icu::Normalizer2::getNFKCCasefoldInstance);
}

std::string printable(std::string_view text) {
  std::string safe;
  for_each_code_point(text, [&](UChar32 character, std::string_view bytes) {
    if (character >= 0 && (u_charType(character) != U_CONTROL_CHAR || character == '\n' || character == '\t')) {
      safe += bytes;
    } else {
      for (const char byte : bytes) safe += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  });
  return safe;
}

}  // namespace stoker
