#include "stoker/text/character_map.h"

#include <unicode/brkiter.h>
#include <unicode/utext.h>

#include <cstring>
#include <memory>

#include "stoker/base/error.h"
#include "stoker/text/bpe/characters.h"

namespace stoker {
namespace {

/// Calls `visit` with each extended grapheme cluster of `text`.
template <class Visit>
void for_each_grapheme(std::string_view text, const Visit& visit) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const std::unique_ptr<icu::BreakIterator> kBreaks(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), status));
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the next argument is the length.
  const icu::LocalUTextPointer source(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  if (kBreaks) kBreaks->setText(source.getAlias(), status);
  if (!kBreaks || U_FAILURE(status) != 0) throw Error("ICU cannot find graphemes: {}", u_errorName(status));
  for (int32_t begin = kBreaks->first(), end = 0; (end = kBreaks->next()) != icu::BreakIterator::DONE; begin = end)
    visit(text.substr(static_cast<size_t>(begin), static_cast<size_t>(end - begin)));
}

}  // namespace

std::optional<CharacterMap> CharacterMap::parse(std::string_view bytes) {
  CharacterMap map;
  if (bytes.empty()) return map;
  uint32_t trie_bytes = 0;
  if (bytes.size() < 2 * sizeof trie_bytes) return std::nullopt;
  bytes.copy(reinterpret_cast<char*>(&trie_bytes), sizeof trie_bytes);
  bytes.remove_prefix(sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 || trie_bytes > bytes.size()) return std::nullopt;
  map.units_.resize(trie_bytes / sizeof(uint32_t));
  bytes.copy(reinterpret_cast<char*>(map.units_.data()), trie_bytes);
  map.replacements_ = bytes.substr(trie_bytes);
  return map;
}

std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
  // A unit holds a byte, a flag for the end of a key, and the offset to its children. A leaf holds a value instead.
  constexpr uint32_t kIsLeaf = 1U << 31;
  constexpr uint32_t kEndsKey = 1U << 8;
  const auto unit_at = [&](uint32_t place) { return place < units_.size() ? units_[place] : kIsLeaf; };
  const auto offset_of = [](uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) >> 6); };
  uint32_t place = offset_of(unit_at(0));
  for (const unsigned char byte : text) {
    const uint32_t unit = unit_at(place ^= byte);
    if (byte == 0 || (unit & (kIsLeaf | 0xff)) != byte) break;
    place ^= offset_of(unit);
    const uint32_t start = unit_at(place) & ~kIsLeaf;
    if ((unit & kEndsKey) != 0 && start < replacements_.size()) return &replacements_[start];
  }
  return std::nullopt;
}

std::string CharacterMap::apply(std::string_view text) const {
  constexpr size_t kLongestWholeCluster = 5;
  std::string result;
  for_each_grapheme(text, [&](std::string_view cluster) {
    if (const auto whole = cluster.size() <= kLongestWholeCluster ? find(cluster) : std::nullopt) {
      result += *whole;
      return;
    }
    for (size_t begin = 0, end = 0; begin < cluster.size(); begin = end) {
      bpe::next_character(cluster, end);
      const std::string_view character = cluster.substr(begin, end - begin);
      result += find(character).value_or(character);
    }
  });
  return result;
}

}  // namespace stoker
