#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/text/bpe/edited_text.h"
#include "stoker/text/bpe/pattern.h"
#include "stoker/text/bpe/settings_file.h"

namespace stoker::bpe {

/// The expression by which the `ByteLevel` pre-tokenizer finds words.
inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// The expression by which the `Digits` pre-tokenizer finds single digits. Unlike a file's expressions, that
/// pre-tokenizer also knows the digits of Unicode 17.
inline constexpr std::string_view kSingleDigit = R"([\p{N}\x{11de0}-\x{11de9}\x{16ff4}-\x{16ff6}])";

/// One step on the way from a text to its words. A step either rewrites a piece of text or splits it.
struct Step {
  enum class Kind : uint8_t {
    kCompose,            ///< Normalises to NFC.
    kMarkSpaces,         ///< Replaces each space by `kSpaceMark`.
    kPrepend,            ///< Puts `prefix` in front.
    kEnsurePrefix,       ///< Puts `prefix` in front, unless it is there.
    kEnsureFirstPrefix,  ///< Acts like `kEnsurePrefix`, but only at the start of the whole text.
    kSplit,              ///< Cuts before and after each match of `pattern`.
    kKeepMatches,        ///< Keeps the matches of `pattern` as pieces, and drops the rest.
  };

  Kind kind;
  std::string_view prefix;
  std::optional<Pattern> pattern;

  /// Returns the rewritten `text`, for a step without a pattern. `is_first` says whether it starts the whole text.
  EditedText rewrite(std::string_view text, bool is_first) const;
  /// Returns the pieces of `text`, none of which is empty, for a step with a pattern.
  std::vector<Range> split(std::string_view text) const;
};

/// The `normalizer` and the `pre_tokenizer` of a `tokenizer.json`, as steps.
struct Steps {
  /// Reads the steps from a `tokenizer.json`, and refuses by name those that Stoker does not have.
  static Steps read(const SettingsFile& file);

  /// Returns `text` as the normalizer leaves it.
  std::string normalized(std::string text) const;
  /// Whether a step puts a space or `kSpaceMark` in front of the text.
  bool adds_prefix() const;

  std::vector<Step> normalizer;  ///< These steps only rewrite.
  std::vector<Step> pre_tokenizer;
  bool is_byte_level = false;  ///< Whether words go to the model as bytes instead of characters.
};

/// Returns the components of a normalizer, pre-tokenizer, post-processor or decoder, with each `Sequence` replaced by
/// the list under its key `list`.
std::vector<const SortedJson*> components_of(const SortedJson& component, const std::string& list);

/// Whether the post-processor writes a pair of texts as `<s> A </s> </s> B </s>`, as that of an encoder like RoBERTa
/// does.
bool writes_pairs_as_roberta(const SettingsFile& file);

}  // namespace stoker::bpe
