#pragma once

#include <functional>

#include "stoker/comm/group.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

/// What all parts of one transformer have in common.
struct TransformerDimensions {
  int64_t hidden = 0;  ///< The width H of a token's row.
  Group tensor;        ///< The ranks that heads and MLP features are divided among.
  /// Returns the initializer of a weight with this many inputs. Biases start at zero.
  std::function<Initializer(int64_t fan_in)> initializer;
};

}  // namespace stoker::nn
