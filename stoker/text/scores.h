#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// How close translations are to their references, from 0 to 100, as sacreBLEU computes it by default. A corpus is
/// scored from the sum of its sentences' counts, so any ranks can each count some.
namespace stoker {

/// sacreBLEU's ways of cutting a sentence into tokens. `13a` needs spaces between words, `zh` is for Chinese, and
/// `char` for other scripts without spaces, such as Japanese and Thai.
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

/// BLEU, cased and with exponential smoothing.
struct Bleu {
  static constexpr size_t kOrders = 4;
  static constexpr size_t kCounts = 3 * kOrders;

  static std::array<double, kCounts> count(std::string_view translation, std::string_view reference,
                                           BleuTokenizer tokenizer = BleuTokenizer::k13a);
  static double score(std::span<const double> counts);
};

/// chrF, of characters without white space, with recall weighing twice as much as precision.
struct Chrf {
  static constexpr size_t kOrders = 6;
  static constexpr size_t kCounts = 3 * kOrders;

  static std::array<double, kCounts> count(std::string_view translation, std::string_view reference);
  static double score(std::span<const double> counts);
};

/// Runs of characters between white space.
size_t count_words(std::string_view text);

}  // namespace stoker
