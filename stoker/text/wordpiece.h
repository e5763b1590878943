#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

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

  /// `vocabulary` has a token on each line, and `name` stands for it in errors. Unless told, the tokenizer
  /// lowercases if the vocabulary has no capitals.
  WordPiece(std::string vocabulary, std::optional<bool> lowercase, const std::string& name);

  /// Without special tokens, other than those that the text spells out.
  std::vector<int32_t> encode(std::string_view text) const;

  int64_t size() const { return size_; }
  const std::string& vocabulary() const { return vocabulary_; }
  bool lowercases() const { return lowercase_; }
  const Special& special() const { return special_; }
  bool is_special(int64_t id) const;

 private:
  void add_word(const std::string& word, std::vector<int32_t>& ids) const;

  std::string vocabulary_;
  std::unordered_map<std::string, int32_t> ids_;
  int64_t size_ = 0;
  bool lowercase_ = true;
  Special special_{};
};

}  // namespace stoker
