#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/config/options.h"
#include "stoker/data/dataset.h"

namespace stoker {

/// Options for making the splits from a data set's training and test parts.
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
};

}  // namespace stoker
