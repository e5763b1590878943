#include "stoker/text/unigram.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "stoker/formats/base64.h"
#include "stoker/text/bpe/characters.h"

namespace stoker {
namespace {

using bpe::kSpaceMark;
using bpe::member;
using bpe::SortedJson;

[[noreturn]] void refuse_for_unigram(const bpe::SettingsFile& file, std::string_view setting, const SortedJson& given) {
  throw InputError(
      "{}: Stoker's Unigram tokenizer does not have {} {:.100}. Choose a model that tokenises as XLM-RoBERTa does",
      file.name(), setting, given.dump(-1, ' ', /*ensure_ascii=*/true));
}

void expect_metaspace(const bpe::SettingsFile& file) {
  const SortedJson& all = member(file.root(), "pre_tokenizer");
  bool marks_words = false;
  for (const SortedJson* step : bpe::components_of(all, "pretokenizers")) {
    if (step->at("type") == "WhitespaceSplit") continue;
    marks_words = step->at("type") == "Metaspace" && step->at("replacement") == kSpaceMark &&
                  step->value("add_prefix_space", true) && step->value("prepend_scheme", "always") == "always" &&
                  step->value("split", true);
    if (!marks_words) break;
  }
  if (!marks_words) refuse_for_unigram(file, "the pre_tokenizer", all);
}

}  // namespace

Unigram::Unigram(const bpe::SettingsFile& file) {
  constexpr size_t kMostPieceBytes = 1000;
  constexpr double kUnknownPenalty = 10;
  file.read([&] {
    const SortedJson& model = file.root().at("model");
    if (member(model, "byte_fallback") == true) refuse_for_unigram(file, "the setting", "byte_fallback");
    expect_metaspace(file);
    read_normalizer(file);
    pieces_.reserve(model.at("vocab").size());
    for (const SortedJson& entry : model.at("vocab")) {
      pieces_[tokens_.emplace_back(entry.at(0))] = static_cast<int32_t>(scores_.size());
      scores_.push_back(entry.at(1));
      longest_piece_ = std::max(longest_piece_, tokens_.back().size());
    }
    const SortedJson& unknown = member(model, "unk_id");
    if (!unknown.is_number_unsigned() || unknown >= tokens_.size())
      file.reject("model.unk_id", "the id of a piece", unknown);
    if (longest_piece_ > kMostPieceBytes) file.reject("a piece", "at most 1,000 bytes long", longest_piece_);
    unknown_ = unknown;
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    read_added_tokens(file);
  });
}

void Unigram::read_normalizer(const bpe::SettingsFile& file) {
  for (const SortedJson* step : bpe::components_of(member(file.root(), "normalizer"), "normalizers")) {
    const SortedJson& type = step->at("type");
    // Words are split at any white space, so it changes nothing to trim it or to shorten its runs.
    if (type == "Strip" || (type == "Replace" && member(step->at("pattern"), "Regex") == " {2,}")) continue;
    if (type != "Precompiled") refuse_for_unigram(file, "the normalizer", type);
    const SortedJson& encoded = step->at("precompiled_charsmap");
    const auto map = CharacterMap::parse(encoded.is_null() ? "" : from_base64(encoded.get<std::string>()));
    if (!map) file.reject("precompiled_charsmap", "a character map of SentencePiece", encoded);
    normalizer_ = *map;
  }
}

void Unigram::read_added_tokens(const bpe::SettingsFile& file) {
  for (const SortedJson& token : member(file.root(), "added_tokens")) {
    const std::string content = token.at("content");
    const SortedJson& id = token.at("id");
    if (member(token, "single_word") == true) refuse_for_unigram(file, "single_word in the added token", token);
    if (!id.is_number_unsigned() || id > tokens_.size())
      file.reject("the id of an added token", "the next free one", token);
    if (id == tokens_.size()) tokens_.push_back(content);
    if (member(token, "normalized") == true) {
      normalized_literals_.add(normalizer_.apply(content), id);
    } else {
      raw_literals_.add(content, id);
    }
  }
}

std::vector<int32_t> Unigram::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  raw_literals_.split(text, ids, [&](std::string_view raw) {
    normalized_literals_.split(normalizer_.apply(raw), ids, [&](std::string_view rest) { add_words(rest, ids); });
  });
  return ids;
}

/// A word starts with `kSpaceMark`, which takes the place of the white space before it.
void Unigram::add_words(std::string_view normalized, std::vector<int32_t>& ids) const {
  std::string word;
  for (size_t begin = 0, end = 0; begin < normalized.size(); begin = end) {
    const bool is_space = u_isUWhiteSpace(bpe::next_character(normalized, end)) != 0;
    const std::string_view character = normalized.substr(begin, end - begin);
    if (is_space || character == kSpaceMark) add_word(std::exchange(word, {}), ids);
    if (is_space) continue;
    if (word.empty() && character != kSpaceMark) word = kSpaceMark;
    word += character;
  }
  add_word(word, ids);
}

/// Finds the best split by the Viterbi algorithm. A run of unknown characters becomes one unknown token.
void Unigram::add_word(std::string_view word, std::vector<int32_t>& ids) const {
  struct Path {
    double score = 0;
    size_t last_start = 0;
    int32_t last_id = -1;
  };
  std::vector<Path> best(word.size() + 1);  // The best split of each prefix.
  for (size_t start = 0, next = 0; start < word.size(); start = next) {
    bpe::next_character(word, next);
    const auto offer = [&](size_t end, int32_t id, double score) {
      if (best[end].last_id < 0 || best[start].score + score > best[end].score)
        best[end] = {best[start].score + score, start, id};
    };
    for (size_t end = start; end < std::min(word.size(), start + std::max<size_t>(1, longest_piece_));) {
      bpe::next_character(word, end);
      if (const auto piece = pieces_.find(word.substr(start, end - start)); piece != pieces_.end()) {
        offer(end, piece->second, scores_[static_cast<size_t>(piece->second)]);
      } else if (end == next) {
        offer(end, unknown_, unknown_score_);
      }
    }
  }
  std::vector<int32_t> reversed;
  for (size_t end = word.size(); end > 0; end = best[end].last_start) {
    if (best[end].last_id != unknown_ || reversed.empty() || reversed.back() != unknown_)
      reversed.push_back(best[end].last_id);
  }
  ids.insert(ids.end(), reversed.rbegin(), reversed.rend());
}

std::string Unigram::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) {
    const std::string& piece = tokens_.at(static_cast<size_t>(id));
    text += piece.starts_with(kSpaceMark) ? (text.empty() ? "" : " ") + piece.substr(kSpaceMark.size()) : piece;
  }
  return text;
}

}  // namespace stoker
