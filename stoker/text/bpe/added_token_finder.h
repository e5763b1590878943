#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "stoker/base/range.h"
#include "stoker/text/bpe/definition.h"

namespace stoker::bpe {

/// Finds the spellings of added tokens in a text.
class AddedTokenFinder {
 public:
  struct Match {
    int32_t id = 0;
    Range range;  ///< The token's bytes, with the white space that it absorbs.
  };

  /// Prepares to find either the tokens that are looked for in normalised text, or the others.
  AddedTokenFinder(const Definition& definition, bool normalized);

  /// Returns the tokens in `text` from left to right, taking the longest at each position. A special token counts only
  /// if `allows_special` returns true for the range of its spelling.
  std::vector<Match> find_all(std::string_view text, const std::function<bool(Range)>& allows_special) const;

 private:
  /// A node of the trie of spellings. Its id is -1 if no spelling ends there.
  struct Node {
    std::map<char, size_t> children;
    int32_t id = -1;
    AddedToken token;
  };

  std::vector<Node> nodes_{1};
  std::bitset<256> first_bytes_;
};

}  // namespace stoker::bpe
