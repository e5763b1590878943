#pragma once

#include "stoker/models/model.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

/// Weights that were trained elsewhere, by the model's `ImportRules`. Heads that do not carry over are logged.
/// Any other difference is an `InputError` that lists the names. The file must outlive the feed.
TensorFeed import_weights(const Model& model, const SafetensorsReader& reader);

}  // namespace stoker
