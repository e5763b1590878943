#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/data/dataset.h"

namespace stoker {

/// Some samples of a set's published training or test part.
struct Subset {
  bool from_test = false;
  std::vector<int64_t> indices;
};

/// How the splits are made from a set's training and test parts.
struct SplitOptions {
  struct Limit {
    std::optional<int64_t> train;
    std::optional<int64_t> eval;
    std::optional<int64_t> test;

    void describe(Fields& fields);
  };

  Limit limit;
  std::optional<double> holdout;
  std::optional<int64_t> epoch_size;

  void describe(Fields& fields);

  /// How many of the training part `holdout` takes.
  int64_t held_out_of(int64_t train_size) const;
  /// The held-out samples do not depend on the run's seed, so that runs are compared on the same ones.
  Subset select(Split split, int64_t train_size, int64_t test_size) const;
};

}  // namespace stoker
