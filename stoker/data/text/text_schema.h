#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/formats/location.h"
#include "stoker/text/wordpiece.h"

namespace stoker {

/// What models and tasks need to know of tokenised text. It holds the vocabulary, so checkpoints do.
struct TextSchema {
  std::shared_ptr<const WordPiece> tokenizer;
  int64_t max_length = 0;
  int64_t segments = 1;
  std::vector<std::string> classes;   ///< Empty if the samples are for pre-training.
  std::vector<int64_t> class_counts;  ///< In the training files.

  Json json() const;
  /// Throws an `OptionError` if the data is of another kind.
  static TextSchema from(const Json& schema);
};

/// From a `vocab.txt`, or a folder or model on the hub that has one. Its `tokenizer_config.json`, if there is one,
/// stands in for `lowercase`.
std::shared_ptr<const WordPiece> load_tokenizer(const Location& location, std::optional<bool> lowercase = std::nullopt);

}  // namespace stoker
