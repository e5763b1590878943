#pragma once

#include "stoker/data/target.h"
#include "stoker/models/model.h"

namespace stoker {

/// Changes the output layer in `state`, which predicts numbers in the scale `from`, so that it predicts the same
/// numbers in the scale `to`. An export has no scale, so that other libraries get the numbers themselves.
void rescale_output_layer(LazyStateDict& state, const Model& model, const TargetScale& from, const TargetScale& to);

}  // namespace stoker
