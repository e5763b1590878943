#include "stoker/text/wordpiece.h"

#include <algorithm>
#include <array>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/text/words.h"

namespace stoker {
namespace {

constexpr std::array<std::string_view, 5> kSpecialTokens{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
constexpr int64_t kMostCharacters = 100;

bool starts_character(unsigned char byte) { return (byte & 0xc0) != 0x80; }

}  // namespace

WordPiece::WordPiece(std::string vocabulary, std::optional<bool> lowercase, const std::string& name)
    : vocabulary_(std::move(vocabulary)) {
  vocabulary_.erase(vocabulary_.find_last_not_of(" \n") + 1);
  bool has_capitals = false;
  for (std::string token : split(vocabulary_, '\n')) {
    token.erase(token.find_last_not_of(" \t") + 1);
    has_capitals =
        has_capitals || (!token.starts_with('[') && !token.starts_with('<') && token != stoker::lowercase(token));
    ids_[token] = static_cast<int32_t>(size_++);
  }
  vocabulary_ += '\n';
  lowercase_ = lowercase.value_or(!has_capitals);
  const auto id = [&](size_t special) {
    const auto found = ids_.find(std::string(kSpecialTokens.at(special)));
    if (found == ids_.end())
      throw InputError("{} has no {}; a WordPiece vocabulary has one token a line, with that among them", name,
                       kSpecialTokens.at(special));
    return found->second;
  };
  special_ = {id(0), id(1), id(2), id(3), id(4)};
}

bool WordPiece::is_special(int64_t id) const {
  const auto [padding, unknown, start, separator, mask] = special_;
  return id == padding || id == unknown || id == start || id == separator || id == mask;
}

std::vector<int32_t> WordPiece::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  size_t done = 0;
  const auto add_words_until = [&](size_t end) {
    for (const std::string& word : split_words(text.substr(done, end - done), lowercase_)) add_word(word, ids);
  };
  for (size_t at = text.find('['); at != std::string_view::npos; at = text.find('[', at + 1)) {
    for (const std::string_view token : kSpecialTokens) {
      if (!text.substr(at).starts_with(token)) continue;
      add_words_until(at);
      ids.push_back(ids_.at(std::string(token)));
      done = at + token.size();
    }
  }
  add_words_until(text.size());
  return ids;
}

/// The longest piece first, again and again. A word that cannot be covered is unknown as a whole.
void WordPiece::add_word(const std::string& word, std::vector<int32_t>& ids) const {
  const size_t first = ids.size();
  std::string rest = word;
  const bool is_too_long = std::ranges::count_if(word, starts_character) > kMostCharacters;
  for (size_t prefix = 0; rest.size() > prefix; prefix = 2) {
    std::string piece = is_too_long ? "" : rest;
    while (piece.size() > prefix && !ids_.contains(piece)) piece.pop_back();
    if (piece.size() <= prefix) {
      ids.resize(first);
      ids.push_back(special_.unknown);
      return;
    }
    ids.push_back(ids_.at(piece));
    rest.replace(0, piece.size(), "##");
  }
}

}  // namespace stoker
