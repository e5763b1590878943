#include "stoker/text/bpe/encoder.h"

#include <algorithm>

namespace stoker::bpe {
namespace {

/// Calls `encode`, and passes the end of each token that it appends through `trace`.
template <class Encode, class Trace>
void encode_and_trace(Tokens& tokens, const Encode& encode, const Trace& trace) {
  const size_t first = tokens.ends.size();
  encode();
  for (int64_t& end : std::span(tokens.ends).subspan(first)) end = trace(end);
}

/// Calls `encode` with the part `range` of `piece`, unless it is empty, and makes the new ends count from the piece.
template <class Piece, class Encode>
void encode_part(Piece piece, Range range, Tokens& tokens, const Encode& encode) {
  if (range.empty()) return;
  const Piece part{piece.text.substr(range.begin, range.size()), piece.is_first && range.begin == 0};
  encode_and_trace(tokens, [&] { encode(part, range.begin); }, [&](int64_t end) { return end + range.begin; });
}

/// Appends the added tokens in `matches`, and calls `encode` for the parts of `piece` around them.
template <class Piece, class Encode>
void encode_around(Piece piece, const std::vector<AddedTokenFinder::Match>& matches, Tokens& tokens,
                   const Encode& encode) {
  int64_t done = 0;
  for (const auto& [id, range] : matches) {
    encode_part(piece, {done, range.begin}, tokens, encode);
    tokens.ids.push_back(id);
    tokens.ends.push_back(range.end);
    done = range.end;
  }
  encode_part(piece, {done, std::ssize(piece.text)}, tokens, encode);
}

}  // namespace

Encoder::Encoder(const Definition& definition)
    : steps_(definition.steps),
      raw_tokens_(definition, /*normalized=*/false),
      normalized_tokens_(definition, /*normalized=*/true),
      merger_(definition) {}

Tokens Encoder::encode(std::string_view text, std::span<const Range> literal) const {
  const auto allows_special = [&](Range spelling) {
    auto next = std::ranges::partition_point(literal, [&](Range range) { return range.end <= spelling.begin; });
    while (next != literal.end() && next->empty() && next->begin < spelling.end) ++next;
    return next == literal.end() || next->begin >= spelling.end;
  };
  Tokens tokens;
  encode_around(Piece{text, true}, raw_tokens_.find_all(text, allows_special), tokens, [&](Piece part, int64_t begin) {
    normalize(part, steps_.normalizer, [&](Range range) { return allows_special(range.shifted(begin)); }, tokens);
  });
  return tokens;
}

void Encoder::normalize(Piece piece, std::span<const Step> steps, const AllowsSpecial& allows_special,
                        Tokens& tokens) const {
  if (steps.empty()) {
    encode_around(piece, normalized_tokens_.find_all(piece.text, allows_special), tokens,
                  [&](Piece part, int64_t /*begin*/) { pre_tokenize(part, steps_.pre_tokenizer, tokens); });
    return;
  }
  const EditedText edited = steps.front().rewrite(piece.text, piece.is_first);
  const auto trace = [&](int64_t offset) { return edited.source_offset(offset); };
  const auto allows_edited = [&](Range range) { return allows_special({trace(range.begin), trace(range.end)}); };
  encode_and_trace(
      tokens, [&] { normalize({edited.text(), piece.is_first}, steps.subspan(1), allows_edited, tokens); }, trace);
}

void Encoder::pre_tokenize(Piece piece, std::span<const Step> steps, Tokens& tokens) const {
  const auto go_on = [&](Piece part, int64_t /*begin*/) { pre_tokenize(part, steps.subspan(1), tokens); };
  if (steps.empty()) {
    merger_.encode(piece.text, tokens);
  } else if (steps.front().pattern) {
    for (const Range range : steps.front().split(piece.text)) encode_part(piece, range, tokens, go_on);
  } else {
    const EditedText edited = steps.front().rewrite(piece.text, piece.is_first);
    encode_and_trace(
        tokens, [&] { go_on({edited.text(), piece.is_first}, 0); },
        [&](int64_t offset) { return edited.source_offset(offset); });
  }
}

}  // namespace stoker::bpe
