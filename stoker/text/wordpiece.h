#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/words.h"

namespace stoker {

/// BERT's tokenizer. Its ids are those of Hugging Face's `BertTokenizer`.
class WordPiece {
 public:
  struct Special {
    int32_t padding;
    int32_t unknown;
    int32_t start;
    int32_t separator;
    int32_t mask;
  };

  /// A token that is found in a text before the text is cut into words, as with transformers' `add_tokens`.
  struct AddedToken {
    std::string content;
    int32_t id = 0;
    bool normalized = true;  ///< Whether it is looked for in the normalised text, and so ignores case.

    NLOHMANN_DEFINE_TYPE_INTRUSIVE(AddedToken, content, id, normalized)
  };

  struct Settings {
    std::optional<bool> lowercase;      ///< By default, whether the vocabulary has no capitals.
    std::optional<bool> strip_accents;  ///< By default, the same as `lowercase`.
    bool split_chinese = true;
    std::vector<AddedToken> added;
  };

  /// `vocabulary` has a token on each line, and `name` stands for it in errors.
  WordPiece(std::string vocabulary, Settings settings, const std::string& name);

  /// Returns the ids without special tokens, other than those that the text spells out.
  std::vector<int32_t> encode(std::string_view text) const;

  /// The number of ids, with those of added tokens.
  int64_t size() const { return size_; }
  const std::string& vocabulary() const { return vocabulary_; }
  /// The token of each id.
  std::vector<std::string> tokens() const;
  /// As given, but with `lowercase` decided.
  const Settings& settings() const { return settings_; }
  const Normalization& normalization() const { return normalization_; }
  const Special& special() const { return special_; }
  bool is_special(int64_t id) const;

 private:
  /// Tokens that are matched literally, by their first byte, the longest first.
  using Literals = std::unordered_map<char, std::vector<std::pair<std::string, int32_t>>>;

  void add_literal(const AddedToken& token);
  /// Appends the ids of the literals in `text`, and calls `encode_rest` with each stretch between them.
  template <class Encode>
  static void split_at(const Literals& literals, std::string_view text, std::vector<int32_t>& ids,
                       const Encode& encode_rest);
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
