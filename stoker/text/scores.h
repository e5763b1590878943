#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// BLEU and chrF measure how close translations are to their references, from 0 to 100, with sacreBLEU's default
/// settings. A corpus is scored from the sum of its sentences' counts, so the counting can be divided among ranks.
namespace stoker {

/// The tokenizers of sacreBLEU. `13a` needs spaces between words, `zh` is for Chinese, and `char` is for other scripts
/// without spaces, such as Japanese and Thai.
enum class BleuTokenizer : uint8_t { k13a, kChinese, kCharacters };

inline std::vector<std::string> names_of(BleuTokenizer /*unused*/) { return {"13a", "zh", "char"}; }

/// Counts the letters of some sentences by script, to choose the tokenizer for their language.
class ScriptCounter {
 public:
  void add(std::string_view text);
  BleuTokenizer tokenizer() const;

 private:
  int64_t letters_ = 0;
  int64_t han_ = 0;
  int64_t other_unspaced_ = 0;
};

/// Computes case-sensitive BLEU with exponential smoothing.
struct Bleu {
  static constexpr size_t kOrders = 4;
  static constexpr size_t kCounts = 3 * kOrders;

  /// Returns three counts for each n-gram order: the translation's n-grams, the reference's, and the matches. Sum the
  /// counts over all sentences, and pass them to `score`.
  static std::array<double, kCounts> count(std::string_view translation, std::string_view reference,
                                           BleuTokenizer tokenizer = BleuTokenizer::k13a);
  static double score(std::span<const double> counts);
};

/// Computes chrF over characters without white space, with beta = 2: recall has twice the weight of precision. `count`
/// and `score` are used as in `Bleu`.
struct Chrf {
  static constexpr size_t kOrders = 6;
  static constexpr size_t kCounts = 3 * kOrders;

  static std::array<double, kCounts> count(std::string_view translation, std::string_view reference);
  static double score(std::span<const double> counts);
};

/// Returns the number of words that are separated by white space.
size_t count_words(std::string_view text);

}  // namespace stoker
