#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// A SentencePiece normaliser in its precompiled form, which is a double-array trie and a list of replacements.
class CharacterMap {
 public:
  /// Returns nothing if `bytes` are not such a map. An empty string gives a map that changes nothing.
  static std::optional<CharacterMap> parse(std::string_view bytes);

  /// Normalises UTF-8 text as Hugging Face's `tokenizers` does. That library looks up each short grapheme cluster as a
  /// whole, and SentencePiece itself does not, so their results differ on some combining marks.
  std::string apply(std::string_view text) const;

 private:
  /// Returns the replacement for the shortest start of `text` that has one.
  std::optional<std::string_view> find(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;  // Each of them ends with a zero byte.
};

}  // namespace stoker
