#pragma once

#include <optional>
#include <string>

#include "stoker/base/files.h"

namespace stoker {

/// A file of a model on the Hugging Face hub, or empty if the model has none of that name. It lies in the cache that
/// Python's `huggingface_hub` uses, and is downloaded only if it is not there. So a revision stays what it first was.
std::optional<fs::path> hub_file(const std::string& model, const std::string& revision, const std::string& name);

}  // namespace stoker
