#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include "stoker/text/tokenizer.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace stoker {

/// A SentencePiece vocabulary, which decodes ids back to the raw text.
class SentencePiece final : public Tokenizer {
 public:
  static constexpr auto kModelFile = "sentencepiece.model";

  /// Loads a vocabulary from the contents of a `.model` file. `name` identifies that file in error messages.
  SentencePiece(std::string model, const std::string& name);

  /// Learns up to `size` pieces by byte-pair encoding, and returns the contents of a `.model` file. The same lines
  /// always give the same bytes. It throws an `OptionError` for `vocab_size` if their characters alone need more
  /// pieces.
  static std::string learn(std::vector<std::string> lines, int64_t size);

  int64_t size() const override;
  std::vector<std::string> tokens() const override;
  /// Returns the ids of `text`, without `end`.
  std::vector<int32_t> encode(std::string_view text) const override;
  /// Returns the text of `ids` as one line, in which control characters have become spaces.
  std::string decode(std::span<const int32_t> ids) const override;
  std::map<std::string, std::string> files(int64_t /*max_length*/) const override { return {{kModelFile, model_}}; }

  /// Returns the contents of the `.model` file.
  const std::string& model() const { return model_; }
  /// Returns the id that ends each sentence and starts each translation.
  int32_t end() const;
  /// Returns the id of padding, for exports. If the vocabulary has no such piece, it is the unknown one.
  int32_t padding() const;
  /// Returns the ids of the control, unknown and unused pieces, which represent no text. `end` is not among them.
  const std::vector<int32_t>& textless() const { return textless_; }

  /// Splits `ids` into parts of at most `most` tokens. If `ids` fits, it is returned as one part, or as no parts if it
  /// is empty. Otherwise each sentence is a part, and a sentence that is still too long is split between words or,
  /// failing that, anywhere.
  std::vector<std::span<const int32_t>> cut(std::span<const int32_t> ids, size_t most) const;

 private:
  bool starts_word(int32_t id) const;
  bool ends_sentence(int32_t id, int32_t next) const;

  std::string model_;
  std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
  std::vector<int32_t> textless_;
  bool keeps_characters_ = false;  // Whether the model has no normalisation rules, so that `encode` normalises.
};

}  // namespace stoker
