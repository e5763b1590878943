#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/range.h"

/// Named entities in a sentence whose words have tags.
namespace stoker {

struct Entity {
  Range words;
  std::string type;

  bool operator==(const Entity& other) const {
    return words.begin == other.words.begin && words.end == other.words.end && type == other.type;
  }
};

/// A tag such as `B-person`, split at its hyphen.
struct Tag {
  /// One of B (begin), I (inside), E (end), S (single) and O (outside). BILOU's L and U become E and S. A tag without a
  /// prefix, such as `NOUN`, has S.
  char place = 'O';
  std::string type;

  static Tag parse(std::string_view name);
};

/// Returns the entities that `tags` mark. As in the CoNLL evaluation script and in seqeval's default mode, an `I-` tag
/// that continues no entity starts one.
std::vector<Entity> find_entities(std::span<const Tag> tags);

/// Splits UTF-8 text into words as tagged corpora do: at white space, and around the punctuation at either end of a
/// word. The `@` and `#` that start a word stay with it. The result is in bytes.
std::vector<Range> find_words(std::string_view text);

}  // namespace stoker
