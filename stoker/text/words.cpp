#include "stoker/text/words.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cctype>

#include "stoker/base/error.h"

namespace stoker {
namespace {

/// The character classes of Hugging Face's tokenizers, which classify by Unicode 8 and decompose by Unicode 9. They
/// treat newer characters as plain letters. The few that have since changed class are listed by code point below.
class CharacterClasses {
 public:
  static const CharacterClasses& get() {
    static const CharacterClasses kClasses;
    return kClasses;
  }

  icu::UnicodeSet removed = set(R"([[[[:Cc:][:Cf:][:Co:]]&[:age=8.0:]][\ufffd]-[\t\n\r]])");
  icu::UnicodeSet spaces = set("[:White_Space:]");
  icu::UnicodeSet accents = set(R"([[[:Mn:]&[:age=8.0:]][\u1734\U0001171e]-[\u1885\u1886\ua9bd\U000111c9]])");
  /// This includes ASCII's symbols.
  icu::UnicodeSet punctuation =
      set(R"([[[:P:]&[:age=8.0:]][\u166d\U000111c9][\u0021-\u002f\u003a-\u0040\u005b-\u0060\u007b-\u007e]])");
  icu::UnicodeSet chinese = set(
      R"([\u4e00-\u9fff\u3400-\u4dbf\U00020000-\U0002a6df\U0002a700-\U0002b81f\U0002b920-\U0002ceaf\uf900-\ufaff\U0002f800-\U0002fa1f])");
  icu::UnicodeSet decomposed = set("[:age=9.0:]");

 private:
  static icu::UnicodeSet set(const char* pattern) {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet result(icu::UnicodeString::fromUTF8(pattern), status);
    if (U_FAILURE(status) != 0) throw Error("ICU cannot read {}: {}", pattern, u_errorName(status));
    result.freeze();
    return result;
  }
};

template <class Body>
void for_each_character(const icu::UnicodeString& text, const Body& body) {
  for (int32_t i = 0; i < text.length(); i = text.moveIndex32(i, 1)) body(text.char32At(i));
}

icu::UnicodeString decompose(const icu::UnicodeString& text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::FilteredNormalizer2 normalizer(*icu::Normalizer2::getNFDInstance(status),
                                            CharacterClasses::get().decomposed);
  icu::UnicodeString result;
  normalizer.normalize(text, result, status);
  return result;
}

}  // namespace

std::string normalize_for_bert(std::string_view text, const Normalization& settings) {
  const CharacterClasses& classes = CharacterClasses::get();
  icu::UnicodeString clean;
  for_each_character(icu::UnicodeString::fromUTF8(text), [&](UChar32 c) {
    if (classes.removed.contains(c) != 0) return;
    const bool is_own_word = settings.split_chinese && classes.chinese.contains(c) != 0;
    if (is_own_word) clean.append(u' ');
    clean.append(classes.spaces.contains(c) != 0 ? u' ' : c);
    if (is_own_word) clean.append(u' ');
  });

  icu::UnicodeString normal;
  for_each_character(settings.strip_accents ? decompose(clean) : clean, [&](UChar32 c) {
    if (settings.strip_accents && classes.accents.contains(c) != 0) return;
    normal.append(settings.lowercase ? u_tolower(c) : c);
    if (settings.lowercase && c == 0x130) normal.append(u'\u0307');  // The one capital that becomes two characters.
  });
  std::string result;
  return normal.toUTF8String(result);
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  icu::UnicodeString word;
  const auto end_word = [&] {
    if (word.isEmpty() == 0) word.toUTF8String(words.emplace_back());
    word.remove();
  };
  for_each_character(icu::UnicodeString::fromUTF8(text), [&](UChar32 c) {
    const bool is_own_word = CharacterClasses::get().punctuation.contains(c) != 0;
    if (c == ' ' || is_own_word) end_word();
    if (c != ' ') word.append(c);
    if (is_own_word) end_word();
  });
  end_word();
  return words;
}

}  // namespace stoker
