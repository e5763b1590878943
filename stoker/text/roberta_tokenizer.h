#pragma once

#include <optional>
#include <variant>

#include "stoker/text/bpe.h"
#include "stoker/text/encoder_tokenizer.h"
#include "stoker/text/unigram.h"

namespace stoker {

/// The tokenizer of RoBERTa, which is byte-level BPE, or that of XLM-RoBERTa, which is a Unigram model. Both write a
/// pair of texts as `<s> A </s> </s> B </s>`.
class RobertaTokenizer final : public EncoderTokenizer {
 public:
  /// The contents of `tokenizer.json`, and optionally of `tokenizer_config.json` and `special_tokens_map.json`.
  using Files = std::map<std::string, std::string>;

  /// Reads the files of a folder or a hub model, or a `tokenizer.json` and the files next to it. Returns nothing if
  /// there is no `tokenizer.json`, or if it writes pairs in another way.
  static std::optional<Files> find_files(const Location& location);

  /// `place` says in errors where the files came from.
  RobertaTokenizer(Files files, const std::string& place);

  int64_t size() const override { return size_; }
  std::vector<std::string> tokens() const override;
  std::vector<int32_t> encode(std::string_view text) const override;
  std::vector<int32_t> encode_word(std::string_view word) const override;
  std::string decode(std::span<const int32_t> ids) const override;
  /// Returns the files as they were given, and with a `max_length` above 0, that as their `model_max_length`.
  Files files(int64_t max_length) const override;
  const Special& special() const override { return special_; }
  bool has_token_types() const override { return false; }

 private:
  Files files_;
  std::variant<Bpe, Unigram> model_;
  int64_t size_ = 0;
  Special special_{};
};

}  // namespace stoker
