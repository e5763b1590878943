#pragma once

#include <functional>

#include "stoker/comm/group.h"
#include "stoker/nn/linear.h"

namespace stoker::nn {

/// What all parts of one transformer have in common.
struct TransformerDimensions {
  int64_t hidden = 0;  ///< The width H of a token's row.
  Group tensor;        ///< The ranks that heads and MLP features are divided among.
  /// Returns the initializer of a weight with this many inputs. Biases start at zero.
  std::function<Initializer(int64_t fan_in)> initializer;
  /// If it is set, the initializer of the projections whose outputs are added to the residual stream.
  std::optional<Initializer> output_initializer;
  bool has_transposed_weights = false;  ///< See `LinearOptions::is_transposed`.

  /// Returns the options of a column-parallel projection from a token's row to `features`.
  LinearOptions input_projection(const Division& features, bool bias, int64_t parts = 1) const {
    return {Division::none(hidden), features, bias, initializer(hidden), parts, has_transposed_weights};
  }
  /// Returns the options of a row-parallel projection from `features` back to a token's row.
  LinearOptions output_projection(const Division& features, bool bias) const {
    return {features,    Division::none(hidden), bias, output_initializer.value_or(initializer(features.whole)),
            /*parts=*/1, has_transposed_weights};
  }
};

}  // namespace stoker::nn
