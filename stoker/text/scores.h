#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

/// How close translations are to their references, from 0 to 100, as sacreBLEU computes it by default. A corpus is
/// scored from the sum of its sentences' counts, so any ranks can each count some.
namespace stoker {

/// Cased, with the `13a` tokeniser and exponential smoothing.
struct Bleu {
  static constexpr size_t kOrders = 4;
  static constexpr size_t kCounts = 3 * kOrders;

  static std::array<double, kCounts> count(std::string_view translation, std::string_view reference);
  static double score(std::span<const double> counts);
};

/// Of characters without white space, with recall weighing twice as much as precision.
struct Chrf {
  static constexpr size_t kOrders = 6;
  static constexpr size_t kCounts = 3 * kOrders;

  static std::array<double, kCounts> count(std::string_view translation, std::string_view reference);
  static double score(std::span<const double> counts);
};

/// Runs of characters between white space.
size_t count_words(std::string_view text);

}  // namespace stoker
