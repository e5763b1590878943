#include "stoker/text/bpe/edited_text.h"

#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/unicode.h"
#include "stoker/text/bpe/characters.h"

namespace stoker::bpe {
namespace {

/// The `tokenizers` library normalises by Unicode 9, and leaves newer characters as they are.
const icu::Normalizer2& unicode_9_nfc() {
  static UErrorCode status = U_ZERO_ERROR;
  static const icu::Normalizer2* const kCurrent = icu::Normalizer2::getNFCInstance(status);
  static const icu::UnicodeSet kKnown(icu::UnicodeString(u"[:age=9.0:]"), status);
  if (U_FAILURE(status) != 0) throw Error("ICU cannot normalise text: {}", u_errorName(status));
  static const icu::FilteredNormalizer2 kNfc(*kCurrent, kKnown);
  return kNfc;
}

std::string normalized(std::string_view text, const icu::Normalizer2& nfc) {
  UErrorCode status = U_ZERO_ERROR;
  std::string normal;
  nfc.normalize(icu::UnicodeString::fromUTF8(text), status).toUTF8String(normal);
  if (U_FAILURE(status) != 0) throw Error("ICU cannot normalise text: {}", u_errorName(status));
  return normal;
}

/// Returns a canonically equivalent text whose combining marks are in order. ICU orders marks by insertion, which takes
/// quadratic time on a long run of them.
std::string with_sorted_marks(std::string_view text, const icu::Normalizer2& nfc) {
  std::vector<UChar32> characters;
  for (size_t at = 0; at < text.size();) {
    const UChar32 character = next_character(text, at);
    icu::UnicodeString parts;
    if (nfc.getDecomposition(character, parts) == 0) parts.setTo(character);
    for (int32_t i = 0; i < parts.length(); i = parts.moveIndex32(i, 1)) characters.push_back(parts.char32At(i));
  }
  const auto combining_class = [&](UChar32 character) { return nfc.getCombiningClass(character); };
  for (auto begin = characters.begin(); begin != characters.end();) {
    const auto end = std::ranges::find(begin + 1, characters.end(), 0, combining_class);
    std::ranges::stable_sort(begin, end, {}, combining_class);
    begin = end;
  }
  std::string sorted;
  icu::UnicodeString::fromUTF32(characters.data(), static_cast<int32_t>(characters.size())).toUTF8String(sorted);
  return sorted;
}

/// Returns the end of the characters from `begin` on that normalisation must handle together.
size_t end_of_composition(std::string_view text, size_t begin, const icu::Normalizer2& nfc) {
  size_t end = begin;
  if (next_character(text, end) < 0) return end;
  for (size_t next = end; next < text.size(); end = next) {
    const UChar32 character = next_character(text, next);
    if (character < 0x80 || nfc.hasBoundaryBefore(character) != 0) break;
  }
  return end;
}

}  // namespace

EditedText EditedText::composed(std::string_view source) {
  const icu::Normalizer2& nfc = unicode_9_nfc();
  EditedText edited;
  for (size_t begin = 0, end = 0; begin < source.size(); begin = end) {
    end = end_of_composition(source, begin, nfc);
    const std::string_view part = source.substr(begin, end - begin);
    if (part.size() == 1) continue;
    const std::string normal =
        part.size() < 100 ? normalized(part, nfc) : normalized(with_sorted_marks(part, nfc), nfc);
    if (normal != part) edited.replace(source, {static_cast<int64_t>(begin), static_cast<int64_t>(end)}, normal);
  }
  edited.copy_up_to(source, source.size());
  return edited;
}

EditedText EditedText::with_space_marks(std::string_view source) {
  EditedText edited;
  for (int64_t at = 0; at < std::ssize(source); ++at) {
    if (source[at] == ' ') edited.replace(source, {at, at + 1}, kSpaceMark);
  }
  edited.copy_up_to(source, source.size());
  return edited;
}

EditedText EditedText::with_prefix(std::string_view prefix, std::string_view source) {
  EditedText edited;
  edited.replace(source, {0, 0}, prefix);
  edited.copy_up_to(source, source.size());
  return edited;
}

int64_t EditedText::source_offset(int64_t offset) const {
  const auto next = std::ranges::partition_point(edits_, [&](const Edit& edit) { return edit.result.begin < offset; });
  if (next == edits_.begin()) return offset;
  const auto& [source, result] = *std::prev(next);
  return offset >= result.end ? source.end + offset - result.end
                              : std::min(source.begin + offset - result.begin, source.end);
}

void EditedText::replace(std::string_view source, Range range, std::string_view replacement) {
  copy_up_to(source, range.begin);
  edits_.push_back({range, Range{0, std::ssize(replacement)}.shifted(std::ssize(text_))});
  text_ += replacement;
}

void EditedText::copy_up_to(std::string_view source, size_t end) {
  const size_t begin = edits_.empty() ? 0 : edits_.back().source.end;
  text_ += source.substr(begin, end - begin);
}

}  // namespace stoker::bpe
