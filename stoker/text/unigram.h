#pragma once

#include "stoker/text/bpe/definition.h"
#include "stoker/text/character_map.h"
#include "stoker/text/literals.h"

namespace stoker {

/// The Unigram model (Kudo, 2018) of a `tokenizer.json` like XLM-RoBERTa's. It splits each word into the pieces whose
/// log-probabilities have the highest sum. Its ids are those of Hugging Face's `tokenizers`.
class Unigram {
 public:
  /// Throws an `InputError` that names any setting which would change the ids and which Stoker does not support.
  explicit Unigram(const bpe::SettingsFile& file);

  const std::vector<std::string>& tokens() const { return tokens_; }
  std::vector<int32_t> encode(std::string_view text) const;
  std::string decode(std::span<const int32_t> ids) const;

 private:
  void read_normalizer(const bpe::SettingsFile& file);
  void read_added_tokens(const bpe::SettingsFile& file);
  void add_words(std::string_view normalized, std::vector<int32_t>& ids) const;
  void add_word(std::string_view word, std::vector<int32_t>& ids) const;

  std::vector<std::string> tokens_;
  std::vector<double> scores_;
  bpe::TokenIds pieces_;
  size_t longest_piece_ = 0;
  int32_t unknown_ = 0;
  double unknown_score_ = 0;
  CharacterMap normalizer_;
  Literals raw_literals_;
  Literals normalized_literals_;
};

}  // namespace stoker
