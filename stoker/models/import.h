#pragma once

#include "stoker/models/model.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

/// Weights that were trained elsewhere, by the model's `ImportRules`, less those that `ignored` selects on either side.
/// Heads that do not carry over are logged. Any other difference is an `InputError` that lists the names. The file must
/// outlive the feed.
TensorFeed import_weights(const Model& model, const TensorReader& reader, const Patterns& ignored = {});

}  // namespace stoker
