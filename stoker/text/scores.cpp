#include "stoker/text/scores.h"

#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

namespace stoker {
namespace {

using Word = std::u32string;

/// Splits text at white space, as Python's `str.split` does.
std::vector<Word> split_at_spaces(std::string_view text) {
  const icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
  std::vector<Word> words(1);
  for (int32_t i = 0; i < wide.length(); i = wide.moveIndex32(i, 1)) {
    const UChar32 character = wide.char32At(i);
    if (u_isspace(character) == 0) {
      words.back() += static_cast<char32_t>(character);
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
}

/// Puts spaces around byte `which` (0 or 1) of each pair of bytes that `fits` accepts. Pairs do not overlap, as in a
/// regular expression.
std::string pad_with_spaces(const std::string& text, size_t which, bool (*fits)(char, char)) {
  std::string spaced;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i + 1 < text.size() && fits(text[i], text[i + 1])) {
      spaced += which == 0 ? std::string{' ', text[i], ' ', text[i + 1]} : std::string{text[i], ' ', text[i + 1], ' '};
      ++i;
    } else {
      spaced += text[i];
    }
  }
  return spaced;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_point(char c) { return c == '.' || c == ','; }

/// Makes each ASCII symbol a token of its own, and also each full stop and comma that is not between digits.
std::vector<Word> split_at_symbols(std::string_view line) {
  constexpr std::string_view kSymbols = "!\"#$%&()*+/:;<=>?@[\\]^_`{|}~";
  std::string text;
  for (const char c : line)
    text += kSymbols.find(c) == std::string_view::npos ? std::string{c} : std::string{' ', c, ' '};
  text = pad_with_spaces(text, 1, [](char a, char b) { return !is_digit(a) && is_point(b); });
  text = pad_with_spaces(text, 0, [](char a, char b) { return is_point(a) && !is_digit(b); });
  return split_at_spaces(pad_with_spaces(text, 1, [](char a, char b) { return is_digit(a) && b == '-'; }));
}

/// Tokenizes a line as NIST's mteval-v13a does.
std::vector<Word> tokens_13a(std::string_view line) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kMarkup{
      {{"<skipped>", ""}, {"-\n", ""}, {"\n", " "}, {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}};
  std::string plain(line);
  for (const auto& [markup, meaning] : kMarkup) replace_all(plain, markup, meaning);
  return split_at_symbols(' ' + plain + ' ');
}

/// Whether sacreBLEU's `zh` tokenizer makes `c` a token of its own. It does for ideographs, their punctuation,
/// full-width forms, and the symbols from U+2001 on.
bool is_own_token_in_chinese(char32_t c) {
  constexpr std::array<std::pair<char32_t, char32_t>, 13> kRanges{{{0x2001, 0x2a6d},
                                                                   {0x2e80, 0x2fdf},
                                                                   {0x2ff0, 0x303f},
                                                                   {0x3100, 0x312f},
                                                                   {0x31a0, 0x31ef},
                                                                   {0x3200, 0x4db5},
                                                                   {0x4e00, 0x9fbb},
                                                                   {0xf900, 0xfa2d},
                                                                   {0xfa30, 0xfa6a},
                                                                   {0xfa70, 0xfad9},
                                                                   {0xfe10, 0xfe1f},
                                                                   {0xfe30, 0xfe4f},
                                                                   {0xff00, 0xffef}}};
  return std::ranges::any_of(kRanges, [&](const auto& range) { return range.first <= c && c <= range.second; });
}

std::vector<Word> tokenize(std::string_view line, BleuTokenizer tokenizer) {
  if (tokenizer == BleuTokenizer::k13a) return tokens_13a(line);
  icu::UnicodeString spaced;
  for (const Word& word : split_at_spaces(line)) {
    if (spaced.isEmpty() == 0) spaced.append(u' ');
    for (const char32_t c : word) {
      const bool is_own_token = tokenizer == BleuTokenizer::kCharacters || is_own_token_in_chinese(c);
      if (is_own_token) spaced.append(u' ');
      spaced.append(static_cast<UChar32>(c));
      if (is_own_token) spaced.append(u' ');
    }
  }
  std::string text;
  spaced.toUTF8String(text);
  return tokenizer == BleuTokenizer::kChinese ? split_at_symbols(text) : split_at_spaces(text);
}

/// Returns three counts for each order: the translation's n-grams, the reference's, and those that match.
template <size_t kOrders>
std::array<double, 3 * kOrders> count_ngrams(std::u32string_view translation, std::u32string_view reference) {
  std::array<double, 3 * kOrders> counts{};
  for (size_t n = 1; n <= kOrders; ++n) {
    const std::span<double> own = std::span(counts).subspan(3 * (n - 1), 3);
    std::map<std::u32string_view, int> unmatched;
    for (size_t i = 0; i + n <= reference.size(); ++i, ++own[1]) ++unmatched[reference.substr(i, n)];
    for (size_t i = 0; i + n <= translation.size(); ++i, ++own[0])
      own[2] += unmatched[translation.substr(i, n)]-- > 0 ? 1 : 0;
  }
  return counts;
}

}  // namespace

void ScriptCounter::add(std::string_view text) {
  for (const Word& word : split_at_spaces(text)) {
    for (const char32_t letter : word) {
      const auto c = static_cast<UChar32>(letter);
      if (u_isUAlphabetic(c) == 0) continue;
      UErrorCode status = U_ZERO_ERROR;
      const UScriptCode script = uscript_getScript(c, &status);
      ++letters_;
      han_ += script == USCRIPT_HAN ? 1 : 0;
      other_unspaced_ += script != USCRIPT_HAN && uscript_breaksBetweenLetters(script) != 0 ? 1 : 0;
    }
  }
}

BleuTokenizer ScriptCounter::tokenizer() const {
  // A Latin name takes several letters where Chinese takes one ideograph, so a fifth of the letters is enough.
  if (5 * (han_ + other_unspaced_) <= letters_) return BleuTokenizer::k13a;
  return han_ > 10 * other_unspaced_ ? BleuTokenizer::kChinese : BleuTokenizer::kCharacters;
}

std::array<double, Bleu::kCounts> Bleu::count(std::string_view translation, std::string_view reference,
                                              BleuTokenizer tokenizer) {
  std::map<Word, char32_t> numbers;
  const auto numbered = [&](std::string_view text) {
    std::u32string result;
    for (const Word& token : tokenize(text, tokenizer))
      result += numbers.try_emplace(token, numbers.size()).first->second;
    return result;
  };
  return count_ngrams<kOrders>(numbered(translation), numbered(reference));
}

double Bleu::score(std::span<const double> counts) {
  if (counts[2] == 0) return 0;
  double log_precisions = 0;
  double smoothed_count = 1;
  for (size_t i = 0; i < kCounts; i += 3) {
    if (counts[i] == 0) return 0;
    if (counts[i + 2] == 0) smoothed_count /= 2;
    log_precisions += std::log(std::max(counts[i + 2], smoothed_count) / counts[i]);
  }
  const double log_brevity = std::min(0.0, 1 - counts[1] / counts[0]);
  return 100 * std::exp(log_brevity + log_precisions / kOrders);
}

std::array<double, Chrf::kCounts> Chrf::count(std::string_view translation, std::string_view reference) {
  const auto joined = [](std::string_view text) {
    std::u32string result;
    for (const Word& word : split_at_spaces(text)) result += word;
    return result;
  };
  std::array<double, kCounts> counts = count_ngrams<kOrders>(joined(translation), joined(reference));
  for (size_t i = 0; i < kCounts; i += 3) {
    if (counts.at(i + 1) == 0) counts.at(i) = 0;  // An order that the reference is too short for does not count.
  }
  return counts;
}

double Chrf::score(std::span<const double> counts) {
  constexpr double kBetaSquared = 4;
  double precision = 0;
  double recall = 0;
  double orders = 0;
  for (size_t i = 0; i < kCounts; i += 3) {
    if (counts[i] == 0 || counts[i + 1] == 0) continue;
    precision += counts[i + 2] / counts[i];
    recall += counts[i + 2] / counts[i + 1];
    ++orders;
  }
  if (precision == 0) return 0;
  return 100 * (1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall) / orders;
}

size_t count_words(std::string_view text) { return split_at_spaces(text).size(); }

}  // namespace stoker
