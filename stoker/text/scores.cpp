#include "stoker/text/scores.h"

#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

namespace stoker {
namespace {

using Word = std::u32string;

/// What Python's `str.split` gives.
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

/// Sets off one byte, the first or second, of each pair that `fits`. Pairs do not overlap, as in a regular expression.
std::string set_off(const std::string& text, size_t which, bool (*fits)(char, char)) {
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

/// The tokens of NIST's mteval-v13a: symbols stand alone, and points and commas too, unless between digits.
std::vector<Word> tokens_13a(std::string_view line) {
  constexpr std::string_view kSymbols = "!\"#$%&()*+/:;<=>?@[\\]^_`{|}~";
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kMarkup{
      {{"<skipped>", ""}, {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}};
  std::string plain(line);
  for (const auto& [markup, meaning] : kMarkup) replace_all(plain, markup, meaning);
  std::string text = " ";
  for (const char c : plain)
    text += kSymbols.find(c) == std::string_view::npos ? std::string{c} : std::string{' ', c, ' '};
  text = set_off(text + ' ', 1, [](char a, char b) { return !is_digit(a) && is_point(b); });
  text = set_off(text, 0, [](char a, char b) { return is_point(a) && !is_digit(b); });
  return split_at_spaces(set_off(text, 1, [](char a, char b) { return is_digit(a) && b == '-'; }));
}

/// For each order: the translation's n-grams, the reference's, and those that match.
template <size_t kOrders>
std::array<double, 3 * kOrders> count_grams(std::u32string_view translation, std::u32string_view reference) {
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

std::array<double, Bleu::kCounts> Bleu::count(std::string_view translation, std::string_view reference) {
  std::map<Word, char32_t> numbers;
  const auto numbered = [&](std::string_view text) {
    std::u32string result;
    for (const Word& token : tokens_13a(text)) result += numbers.try_emplace(token, numbers.size()).first->second;
    return result;
  };
  return count_grams<kOrders>(numbered(translation), numbered(reference));
}

double Bleu::score(std::span<const double> counts) {
  if (counts[2] == 0) return 0;
  double log_precisions = 0;
  double stand_in = 1;
  for (size_t i = 0; i < kCounts; i += 3) {
    if (counts[i] == 0) return 0;
    if (counts[i + 2] == 0) stand_in /= 2;
    log_precisions += std::log(std::max(counts[i + 2], stand_in) / counts[i]);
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
  std::array<double, kCounts> counts = count_grams<kOrders>(joined(translation), joined(reference));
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
