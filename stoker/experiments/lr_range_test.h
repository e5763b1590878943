#pragma once

#include <optional>
#include <vector>

#include "stoker/recipe/recipe.h"

namespace stoker {

/// The learning-rate range test of Smith (2015), "Cyclical Learning Rates for Training Neural Networks". It trains from
/// the recipe's initial weights in one process while the rate grows by the same factor in each step, and writes
/// nothing.
struct LrRangeTest {
  struct Point {
    double lr = 0;
    double loss = 0;  ///< A moving average of the loss of the training batches.
  };

  double from = 1e-7;
  double to = 10;
  int64_t steps = 100;

  /// Returns a point for each step. It stops early once the loss has doubled from its lowest value and exceeds its
  /// first.
  std::vector<Point> run(Recipe recipe) const;
  /// Returns a tenth of the rate with the lowest loss, or nothing if the loss fell by no more than its noise, or was
  /// still falling at the end.
  static std::optional<double> suggestion(const std::vector<Point>& curve);
};

}  // namespace stoker
