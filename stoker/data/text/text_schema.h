#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/data/target.h"
#include "stoker/formats/location.h"
#include "stoker/text/wordpiece.h"

namespace stoker {

/// What encoders and their tasks need to know about tokenised text. It includes the tokenizer, so checkpoints do too.
struct TextSchema {
  std::shared_ptr<const EncoderTokenizer> tokenizer;
  int64_t max_length = 0;
  int64_t segments = 1;               ///< The number of texts in a sample.
  std::vector<std::string> classes;   ///< Empty if the samples are for pre-training or for embeddings.
  std::vector<int64_t> class_counts;  ///< The samples of each class in the training split.
  bool uses_nfc = true;               ///< Whether text is NFC-normalised. False only for runs begun in format 1.
  Target target = Target::kClass;

  bool is_for_pretraining() const { return target == Target::kClass && classes.empty(); }

  /// Tokenises text from a table or a query. It first normalises the text to NFC, because some systems store accents as
  /// separate characters.
  std::vector<int32_t> encode(std::string_view text) const;
  /// Returns the tokenizer as BERT's own, which pre-training needs. It throws an `OptionError` if it is another.
  const WordPiece& word_piece() const;

  Json json() const;
  /// Returns whether `schema` is a text schema.
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "text"; }
  /// Parses a schema. Throws an `OptionError` if the data is not text.
  static TextSchema from(const Json& schema);
};

/// Loads the tokenizer of an encoder from a file, a folder or a model on the hub. Returns null if there is none.
/// `lowercase` overrides the files of a WordPiece tokenizer.
std::shared_ptr<const EncoderTokenizer> load_encoder_tokenizer(const Location& location,
                                                               std::optional<bool> lowercase = std::nullopt);

}  // namespace stoker
