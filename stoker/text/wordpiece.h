#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/encoder_tokenizer.h"
#include "stoker/text/literals.h"
#include "stoker/text/words.h"

namespace stoker {

/// BERT's tokenizer. Its ids are those of Hugging Face's `BertTokenizer`.
class WordPiece final : public EncoderTokenizer {
 public:
  /// A token that is found in a text before the text is cut into words, as with transformers' `add_tokens`.
  struct AddedToken {
    std::string content;
    int32_t id = 0;
    bool normalized = true;  ///< Whether the token is matched in the normalised text, and so may ignore case.

    NLOHMANN_DEFINE_TYPE_INTRUSIVE(AddedToken, content, id, normalized)
  };

  struct Settings {
    std::optional<bool> lowercase;  ///< Whether text is lowercased. By default it is if the vocabulary has no capitals.
    std::optional<bool> strip_accents;  ///< Whether accents are removed. By default they are if text is lowercased.
    bool split_chinese = true;          ///< Whether each Chinese character is a word of its own.
    std::vector<AddedToken> added;
  };

  /// Builds a tokenizer from `vocabulary`, which has one token on each line. `name` identifies it in error messages.
  WordPiece(std::string vocabulary, Settings settings, const std::string& name);

  /// Returns the number of ids, including those of added tokens.
  int64_t size() const override { return size_; }
  std::vector<std::string> tokens() const override;
  /// Returns the ids of `text`. They include a special token only where the text spells it out.
  std::vector<int32_t> encode(std::string_view text) const override;
  /// Joins the pieces into words, and the words with spaces. Case and accents that normalisation removed are not
  /// restored.
  std::string decode(std::span<const int32_t> ids) const override;
  /// Returns `vocab.txt` and `tokenizer_config.json`.
  std::map<std::string, std::string> files(int64_t max_length) const override;

  /// Returns the contents of `vocab.txt`.
  const std::string& vocabulary() const { return vocabulary_; }
  /// Returns the settings as they were given, except that `lowercase` always has a value.
  const Settings& settings() const { return settings_; }
  const Normalization& normalization() const { return normalization_; }
  const Special& special() const override { return special_; }
  bool has_token_types() const override { return true; }
  bool is_special(int64_t id) const;

 private:
  void add_literal(const AddedToken& token);
  void add_word(const std::string& word, std::vector<int32_t>& ids) const;

  std::string vocabulary_;
  Settings settings_;
  Normalization normalization_;
  std::unordered_map<std::string, int32_t> ids_;
  Literals raw_literals_;
  Literals normalized_literals_;
  int64_t size_ = 0;
  Special special_{};
};

}  // namespace stoker
