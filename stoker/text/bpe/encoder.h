#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "stoker/base/range.h"
#include "stoker/text/bpe/added_token_finder.h"
#include "stoker/text/bpe/definition.h"
#include "stoker/text/bpe/merger.h"

namespace stoker::bpe {

/// Takes a text through the stages of encoding, in the order of Hugging Face's `tokenizers`: added tokens, the
/// normalizer, added tokens in the normalised text, the pre-tokenizer, and the merges.
class Encoder {
 public:
  explicit Encoder(const Definition& definition);

  /// Returns the tokens of `text`. A special token's spelling stays text if it overlaps one of the sorted byte ranges
  /// in `literal`.
  Tokens encode(std::string_view text, std::span<const Range> literal) const;

 private:
  /// A part of the text, as some stage sees it. Each stage appends tokens whose ends count from the start of its piece.
  struct Piece {
    std::string_view text;
    bool is_first = false;  ///< Whether the piece starts the whole text.
  };
  /// A function that says whether a special token may be read in a range of a piece.
  using AllowsSpecial = std::function<bool(Range)>;

  void normalize(Piece piece, std::span<const Step> steps, const AllowsSpecial& allows_special, Tokens& tokens) const;
  void pre_tokenize(Piece piece, std::span<const Step> steps, Tokens& tokens) const;

  Steps steps_;
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
  Merger merger_;
};

}  // namespace stoker::bpe
