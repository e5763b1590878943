#include "stoker/text/bpe/merger.h"

#include <functional>
#include <queue>

#include "stoker/text/bpe/characters.h"

namespace stoker::bpe {
namespace {

uint64_t pair_key(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

}  // namespace

Merger::Merger(const Definition& definition)
    : is_byte_level_(definition.steps.is_byte_level), ignores_merges_(definition.ignores_merges) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string raw(1, static_cast<char>(byte));
    const int32_t id =
        definition.id_of(is_byte_level_ ? byte_level_spelling(raw) : fallback_spelling(byte)).value_or(-1);
    byte_ids_[byte] = id < definition.model_size ? id : -1;
  }
  for (int32_t id = 0; id < definition.model_size && (ignores_merges_ || !is_byte_level_); ++id) {
    const std::string& token = definition.tokens[id];
    const std::optional<std::string> piece = is_byte_level_ ? byte_level_bytes(token) : token;
    if (piece && !definition.is_special(id)) pieces_.emplace(*piece, id);
  }
  rules_.reserve(definition.merges.size());
  for (int32_t rank = 0; const auto& [left, right, result] : definition.merges) {
    if (!definition.is_special(result)) rules_[pair_key(left, right)] = {rank++, result};
  }
}

void Merger::encode(std::string_view word, Tokens& tokens) const {
  if (const auto whole = ignores_merges_ ? pieces_.find(word) : pieces_.end(); whole != pieces_.end()) {
    tokens.ids.push_back(whole->second);
    tokens.ends.push_back(std::ssize(word));
    return;
  }
  std::vector<Symbol> symbols = symbols_of(word);

  // The queue gives the merge of the lowest rank, and the leftmost of equal ones. An entry is not removed when its
  // symbols change, so its rank is checked again when its turn comes.
  using Candidate = std::pair<int32_t, int64_t>;
  std::vector<Candidate> storage;
  storage.reserve(symbols.size());
  std::priority_queue candidates(std::greater<>(), std::move(storage));
  const auto consider = [&](int64_t left) {
    if (const Rule* rule = rule_at(symbols, left)) candidates.emplace(rule->rank, left);
  };
  for (int64_t left = 0; left < std::ssize(symbols); ++left) consider(left);
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    const Rule* rule = rule_at(symbols, at);
    if (rule == nullptr || rule->rank != rank) continue;
    Symbol& left = symbols[at];
    Symbol& right = symbols[left.next];
    left = {rule->result, right.end, left.previous, right.next};
    right.id = -1;
    if (left.next < std::ssize(symbols)) symbols[left.next].previous = at;
    consider(left.previous);
    consider(at);
  }
  for (int64_t at = 0; at < std::ssize(symbols); at = symbols[at].next) {
    tokens.ids.push_back(symbols[at].id);
    tokens.ends.push_back(symbols[at].end);
  }
}

std::vector<Merger::Symbol> Merger::symbols_of(std::string_view word) const {
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  const auto add = [&](int32_t id, size_t end) {
    if (id >= 0) symbols.push_back({id, static_cast<int64_t>(end), std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  };
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    next_character(word, end);
    const auto character = is_byte_level_ ? pieces_.end() : pieces_.find(word.substr(begin, end - begin));
    if (character != pieces_.end()) {
      add(character->second, end);
    } else {
      for (size_t at = begin; at < end; ++at) add(byte_ids_[static_cast<uint8_t>(word[at])], at + 1);
    }
  }
  return symbols;
}

const Merger::Rule* Merger::rule_at(const std::vector<Symbol>& symbols, int64_t left) const {
  if (left < 0 || symbols[left].id < 0 || symbols[left].next == std::ssize(symbols)) return nullptr;
  const auto found = rules_.find(pair_key(symbols[left].id, symbols[symbols[left].next].id));
  return found == rules_.end() ? nullptr : &found->second;
}

}  // namespace stoker::bpe
