#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/wordpiece.h"

namespace stoker {

/// What models and tasks need to know of tokenised text. It holds the vocabulary, so checkpoints do.
struct TextSchema {
  std::shared_ptr<const WordPiece> tokenizer;
  int64_t max_length = 0;
  int64_t segments = 1;
  std::vector<std::string> classes;   ///< Empty if the samples are for pre-training.
  std::vector<int64_t> class_counts;  ///< In the training split.
  bool uses_nfc = true;               ///< False only for a run that began in format 1.

  /// Tokenises a text from a table or a query, after composing its accents, which some systems store apart.
  std::vector<int32_t> encode(std::string_view text) const;

  Json json() const;
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "text"; }
  /// Throws an `OptionError` if the data is of another kind.
  static TextSchema from(const Json& schema);
};

}  // namespace stoker
