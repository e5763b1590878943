#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/wordpiece.h"

namespace stoker {

/// What models and tasks need to know about tokenised text. It includes the vocabulary, so checkpoints include it too.
struct TextSchema {
  std::shared_ptr<const WordPiece> tokenizer;
  int64_t max_length = 0;
  int64_t segments = 1;               ///< The number of segment ids: 1 for single texts, 2 for pairs.
  std::vector<std::string> classes;   ///< Empty if the samples are for pre-training.
  std::vector<int64_t> class_counts;  ///< The samples of each class in the training split.
  bool uses_nfc = true;               ///< Whether text is NFC-normalised. False only for runs begun in format 1.

  /// Tokenises text from a table or a query. It first normalises the text to NFC, because some systems store accents as
  /// separate characters.
  std::vector<int32_t> encode(std::string_view text) const;

  Json json() const;
  /// Returns whether `schema` is a text schema.
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "text"; }
  /// Parses a schema. Throws an `OptionError` if the data is not text.
  static TextSchema from(const Json& schema);
};

}  // namespace stoker
