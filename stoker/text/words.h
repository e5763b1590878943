#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// The settings of Hugging Face's `BertNormalizer`.
struct Normalization {
  bool lowercase = true;
  bool strip_accents = true;
  bool split_chinese = true;  ///< Whether each Chinese character is a word of its own.

  bool operator==(const Normalization&) const = default;
};

/// Removes control characters from UTF-8 text and applies `settings`, which is the first step of BERT's tokenizer.
std::string normalize_for_bert(std::string_view text, const Normalization& settings);

/// Splits normalised text at spaces and punctuation, as BERT does before WordPiece.
std::vector<std::string> split_words(std::string_view text);

}  // namespace stoker
