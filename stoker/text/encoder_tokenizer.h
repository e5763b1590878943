#pragma once

#include "stoker/text/tokenizer.h"

namespace stoker {

/// The tokenizer of a text encoder such as BERT or RoBERTa, whose input is one or two texts between special tokens. As
/// in transformers, a special token that a text spells out becomes that token.
class EncoderTokenizer : public Tokenizer {
 public:
  /// The ids of [PAD], [UNK], [CLS], [SEP] and [MASK], or of RoBERTa's <pad>, <unk>, <s>, </s> and <mask>.
  struct Special {
    int32_t padding;
    int32_t unknown;
    int32_t start;
    int32_t separator;
    int32_t mask;
  };

  virtual const Special& special() const = 0;
  /// Whether the second text of a pair has a token type of its own, as in BERT. Otherwise two separators come before
  /// it.
  virtual bool has_token_types() const = 0;
  /// Returns the ids that `word` has inside a sentence.
  virtual std::vector<int32_t> encode_word(std::string_view word) const { return encode(word); }
};

}  // namespace stoker
