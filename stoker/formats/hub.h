#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/files.h"

namespace stoker {

/// The hub is not to be asked, and the cache does not say whether a file exists.
class NotCached : public InputError {
 public:
  using InputError::InputError;
};

/// Returns the first of `names` that a model on the Hugging Face hub has, or nothing if it has none of them.
///
/// The file lies in the cache that Python's `huggingface_hub` uses, and is downloaded only if it is not there, so a
/// revision stays what it first was. Offline, any of the files that is cached will do. If none is, and the cache does
/// not record that the model lacks them, it throws `NotCached`.
std::optional<fs::path> hub_file(const std::string& model, const std::string& revision,
                                 const std::vector<std::string>& names);

}  // namespace stoker
