#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace stoker {

/// A SentencePiece vocabulary: raw text to ids, and back to raw text. Several threads may use one at once.
class SentencePiece {
 public:
  /// From the contents of a `.model` file. `name` is for errors.
  SentencePiece(std::string model, const std::string& name);

  /// The contents of a `.model` file with up to `size` pieces, found by byte-pair encoding. The same lines always
  /// give the same bytes. Throws an `OptionError` for `vocab_size` if their characters alone need more.
  static std::string learn(std::vector<std::string> lines, int64_t size);

  const std::string& model() const { return model_; }
  int64_t size() const;

  /// The text of each id.
  std::vector<std::string> tokens() const;
  /// Ends each sentence, and starts each translation.
  int32_t end() const;
  /// Stoker itself never pads. Without such a piece, this is the unknown one.
  int32_t padding() const;
  /// The ids other than `end` that stand for no text.
  const std::vector<int32_t>& textless() const { return textless_; }

  /// Without the `end`.
  std::vector<int32_t> encode(std::string_view text) const;
  /// One line of text: control characters become spaces.
  std::string decode(std::span<const int32_t> ids) const;

  /// Cuts ids into parts of at most `most`. If they fit, that is one part, or none for none. If not, each sentence is
  /// a part, and one that is still too long is cut between words, or failing that anywhere.
  std::vector<std::span<const int32_t>> cut(std::span<const int32_t> ids, size_t most) const;

 private:
  bool starts_word(int32_t id) const;
  bool ends_sentence(int32_t id, int32_t next) const;

  std::string model_;
  std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
  std::vector<int32_t> textless_;
  bool keeps_characters_ = false;  // A model without normalisation rules of its own leaves that to us.
};

}  // namespace stoker
