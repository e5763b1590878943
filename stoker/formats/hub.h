#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/files.h"

namespace stoker {

/// Thrown in offline mode when the cache does not say whether a file exists on the hub.
class NotCached : public InputError {
 public:
  using InputError::InputError;
};

/// Returns the first of `names` that a model on the Hugging Face hub has, or nothing if it has none of them.
///
/// The file is kept in the cache that Python's `huggingface_hub` uses, and is downloaded only if it is not there. So a
/// revision stays pinned to the commit that it first resolved to. In offline mode, the first cached one of `names` is
/// returned. If none is cached, and the cache does not record that the model lacks them, this throws `NotCached`.
std::optional<fs::path> hub_file(const std::string& model, const std::string& revision,
                                 const std::vector<std::string>& names);

}  // namespace stoker
