#pragma once

#include "stoker/base/files.h"
#include "stoker/models/model.h"

namespace stoker {

/// Loads weights that were trained elsewhere, by the model's `ImportRules`. Heads that do not carry over are logged.
/// Any other difference is an `InputError` that lists the names, and then nothing is changed.
void import_weights(const Model& model, const fs::path& file);

}  // namespace stoker
