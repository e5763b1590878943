#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stoker/text/bpe/steps.h"

namespace stoker::bpe {

/// A hash that lets a map with string keys be searched for a view.
struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;
};
using TokenIds = std::unordered_map<std::string, int32_t, StringHash, std::equal_to<>>;

/// A rule that joins two neighbouring tokens into a third.
struct Merge {
  int32_t left = 0;
  int32_t right = 0;
  int32_t result = 0;
};

/// A token that is found by its spelling, before the text is split into words.
struct AddedToken {
  bool is_special = false;
  bool is_normalized = false;  ///< Whether it is looked for in the normalised text instead of the raw one.
  bool strips_left = false;    ///< Whether it absorbs the white space before it.
  bool strips_right = false;   ///< Whether it absorbs the white space after it.
};

/// Everything that a BPE tokenizer's files say, in checked form.
struct Definition {
  /// Reads the files that `Bpe::Files` describes. A setting that would change the ids and that Stoker does not support
  /// causes an `InputError`. `place` says where the files came from.
  static Definition read(const std::map<std::string, std::string>& files, const std::string& place);

  std::optional<int32_t> id_of(std::string_view token) const;
  bool is_special(int32_t id) const;
  /// Returns the id of the token with a role such as "eos_token", if the files name one.
  std::optional<int32_t> named(const std::string& role) const;

  std::string file;  ///< The name of the `tokenizer.json` in errors.
  Steps steps;

  std::vector<std::string> tokens;  ///< The spelling of each id.
  TokenIds ids;
  int32_t model_size = 0;       ///< The number of ids in the BPE model itself. Only added tokens follow them.
  std::vector<Merge> merges;    ///< The rules, of which an earlier one is applied first.
  bool ignores_merges = false;  ///< Whether a word that is in the vocabulary becomes that token directly.
  std::map<int32_t, AddedToken> added;
  bool strips_first_space = false;  ///< Whether decoding removes the space that encoding puts in front.

  std::map<std::string, int32_t> roles;  ///< The ids of "bos_token", "eos_token" and the like.
  bool adds_bos = false;
  std::vector<int32_t> stop_ids;
  std::optional<std::string> chat_template;
};

}  // namespace stoker::bpe
