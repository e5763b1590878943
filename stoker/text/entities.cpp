#include "stoker/text/entities.h"

#include <unicode/uchar.h>

#include "stoker/text/bpe/characters.h"

namespace stoker {

Tag Tag::parse(std::string_view name) {
  constexpr std::string_view kWritten = "BIESLUO";
  constexpr std::string_view kMeant = "BIESESO";
  const size_t place =
      name.size() == 1 || (name.size() > 2 && name[1] == '-') ? kWritten.find(name[0]) : std::string_view::npos;
  if (place == std::string_view::npos) return {'S', std::string(name)};
  return {kMeant[place], std::string(name.size() == 1 ? "entity" : name.substr(2))};
}

std::vector<Entity> find_entities(std::span<const Tag> tags) {
  std::vector<Entity> entities;
  bool is_open = false;
  for (int64_t word = 0; const auto& [place, type] : tags) {
    if (is_open && (place == 'I' || place == 'E') && type == entities.back().type) {
      ++entities.back().words.end;
    } else if (place != 'O') {
      entities.push_back({{word, word + 1}, type});
    }
    is_open = place == 'B' || place == 'I';
    ++word;
  }
  return entities;
}

std::vector<Range> find_words(std::string_view text) {
  std::vector<Range> words;
  size_t last_word = 0;  // The number of words up to the one that has the latest letter, or 0 after white space.
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const int32_t character = bpe::next_character(text, end);
    const Range own{static_cast<int64_t>(begin), static_cast<int64_t>(end)};
    if (u_isUWhiteSpace(character) != 0) {
      last_word = 0;
    } else if (u_ispunct(character) != 0 && character != '@' && character != '#') {
      words.push_back(own);
    } else if (last_word == 0) {
      words.push_back(own);
      last_word = words.size();
    } else {
      words.resize(last_word);  // Punctuation between letters belongs to the word, as in "Jean-Luc".
      words.back().end = own.end;
    }
  }
  return words;
}

}  // namespace stoker
