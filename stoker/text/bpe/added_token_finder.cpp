#include "stoker/text/bpe/added_token_finder.h"

#include <unicode/uchar.h>

#include "stoker/text/bpe/characters.h"

namespace stoker::bpe {
namespace {

/// Returns the length of the white space that `text` starts with.
int64_t leading_white_space(std::string_view text) {
  size_t end = 0;
  for (size_t next = 0; next < text.size() && u_isUWhiteSpace(next_character(text, next)) != 0;) end = next;
  return static_cast<int64_t>(end);
}

/// Returns the length of the white space that `text` ends with.
int64_t trailing_white_space(std::string_view text) {
  size_t begin = 0;
  for (size_t next = 0; next < text.size();) {
    if (u_isUWhiteSpace(next_character(text, next)) == 0) begin = next;
  }
  return static_cast<int64_t>(text.size() - begin);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(const Definition& definition, bool normalized) {
  for (const auto& [id, token] : definition.added) {
    if (token.is_normalized != normalized) continue;
    const std::string spelling =
        normalized ? definition.steps.normalized(definition.tokens[id]) : definition.tokens[id];
    first_bytes_.set(static_cast<uint8_t>(spelling.front()));
    size_t node = 0;
    for (const char byte : spelling) {
      node = nodes_[node].children.emplace(byte, nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[node].id = id;
    nodes_[node].token = token;
  }
}

std::vector<AddedTokenFinder::Match> AddedTokenFinder::find_all(
    std::string_view text, const std::function<bool(Range)>& allows_special) const {
  std::vector<Match> matches;
  for (int64_t begin = 0; begin < std::ssize(text); ++begin) {
    if (!first_bytes_[static_cast<uint8_t>(text[begin])]) continue;
    const Node* longest = nullptr;
    Range range;
    const Node* node = nodes_.data();
    for (int64_t at = begin; at < std::ssize(text) && node->children.contains(text[at]); ++at) {
      node = &nodes_[node->children.at(text[at])];
      if (node->id < 0 || (node->token.is_special && !allows_special({begin, at + 1}))) continue;
      longest = node;
      range = {begin, at + 1};
    }
    if (longest == nullptr) continue;
    const int64_t done = matches.empty() ? 0 : matches.back().range.end;
    if (longest->token.strips_left) range.begin -= trailing_white_space(text.substr(done, begin - done));
    if (longest->token.strips_right) range.end += leading_white_space(text.substr(range.end));
    matches.push_back({longest->id, range});
    begin = range.end - 1;
  }
  return matches;
}

}  // namespace stoker::bpe
