#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stoker/text/bpe/definition.h"
#include "stoker/text/bpe/tokens.h"

namespace stoker::bpe {

/// The BPE model itself, which turns one word into tokens. No merge results in a special token, so that the spelling of
/// one stays text.
class Merger {
 public:
  explicit Merger(const Definition& definition);

  /// Appends the tokens of `word`, with ends that count from its start. It takes O(n log n) time for n bytes.
  void encode(std::string_view word, Tokens& tokens) const;

 private:
  struct Rule {
    int32_t rank = 0;
    int32_t result = 0;
  };

  /// A token in a doubly linked list. Its id is -1 once it has been merged into the token before it.
  struct Symbol {
    int32_t id = 0;
    int64_t end = 0;
    int64_t previous = 0;
    int64_t next = 0;
  };

  /// Returns a symbol for each byte or character of `word`.
  std::vector<Symbol> symbols_of(std::string_view word) const;
  /// Returns the rule that joins the symbol at `left` with the next one, or null.
  const Rule* rule_at(const std::vector<Symbol>& symbols, int64_t left) const;

  bool is_byte_level_;
  bool ignores_merges_;
  std::array<int32_t, 256> byte_ids_{};  // The id is -1 for a byte that has no token.
  TokenIds pieces_;                      // The tokens that are looked up by their text: characters, or whole words.
  std::unordered_map<uint64_t, Rule> rules_;
};

}  // namespace stoker::bpe
