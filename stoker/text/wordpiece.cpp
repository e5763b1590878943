#include "stoker/text/wordpiece.h"

#include <algorithm>
#include <array>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/text/tokenizer_files.h"

namespace stoker {
namespace {

constexpr std::array<std::string_view, 5> kSpecialTokens{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
constexpr int64_t kMostCharacters = 100;

bool starts_character(unsigned char byte) { return (byte & 0xc0) != 0x80; }

}  // namespace

WordPiece::WordPiece(std::string vocabulary, Settings settings, const std::string& name)
    : vocabulary_(std::move(vocabulary)), settings_(std::move(settings)) {
  vocabulary_.erase(vocabulary_.find_last_not_of(" \n") + 1);
  bool has_capitals = false;
  for (std::string token : split(vocabulary_, '\n')) {
    token.erase(token.find_last_not_of(" \t") + 1);
    has_capitals =
        has_capitals || (!token.starts_with('[') && !token.starts_with('<') && token != stoker::lowercase(token));
    ids_[token] = static_cast<int32_t>(size_++);
  }
  vocabulary_ += '\n';
  const bool lowercases = settings_.lowercase.emplace(settings_.lowercase.value_or(!has_capitals));
  normalization_ = {lowercases, settings_.strip_accents.value_or(lowercases), settings_.split_chinese};
  const auto id = [&](size_t special) {
    const auto found = ids_.find(std::string(kSpecialTokens.at(special)));
    if (found == ids_.end())
      throw InputError("{} has no {}; a WordPiece vocabulary has one token a line, with that among them", name,
                       kSpecialTokens.at(special));
    return found->second;
  };
  special_ = {id(0), id(1), id(2), id(3), id(4)};
  for (size_t i = 0; i < kSpecialTokens.size(); ++i)
    add_literal({std::string(kSpecialTokens.at(i)), id(i), /*normalized=*/false});

  std::ranges::sort(settings_.added, {}, &AddedToken::id);
  for (const AddedToken& token : settings_.added) {
    if (token.id < 0 || token.id > size_) {
      throw InputError("{}: the added token {} has the id {}, but the next free one is {}; save the tokenizer again",
                       name, token.content, token.id, size_);
    }
    size_ = std::max<int64_t>(size_, token.id + 1);
    add_literal(token);
  }
}

void WordPiece::add_literal(const AddedToken& token) {
  const std::string text = token.normalized ? normalize_for_bert(token.content, normalization_) : token.content;
  (token.normalized ? normalized_literals_ : raw_literals_).add(text, token.id);
}

std::vector<std::string> WordPiece::tokens() const {
  std::vector<std::string> all = split(vocabulary_.substr(0, vocabulary_.size() - 1), '\n');
  all.resize(static_cast<size_t>(size_));
  for (const AddedToken& token : settings_.added) all[static_cast<size_t>(token.id)] = token.content;
  return all;
}

bool WordPiece::is_special(int64_t id) const {
  const auto [padding, unknown, start, separator, mask] = special_;
  return id == padding || id == unknown || id == start || id == separator || id == mask;
}

std::vector<int32_t> WordPiece::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  raw_literals_.split(text, ids, [&](std::string_view raw) {
    normalized_literals_.split(normalize_for_bert(raw, normalization_), ids, [&](std::string_view normal) {
      for (const std::string& word : split_words(normal)) add_word(word, ids);
    });
  });
  return ids;
}

std::string WordPiece::decode(std::span<const int32_t> ids) const {
  const std::vector<std::string> all = tokens();
  std::string text;
  for (const int32_t id : ids) {
    const std::string& token = all.at(static_cast<size_t>(id));
    text += token.starts_with("##") ? token.substr(2) : (text.empty() ? "" : " ") + token;
  }
  return text;
}

std::map<std::string, std::string> WordPiece::files(int64_t max_length) const {
  return tokenizer_files(*this, max_length);
}

/// Appends the ids of a word by repeatedly taking the longest piece that the rest of the word starts with. If no piece
/// matches at some point, the whole word becomes one [UNK].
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
