#pragma once

#include <map>

#include "stoker/base/files.h"
#include "stoker/config/value.h"

/// A recipe may name archives of `torch.export.save`, for its model and its loss. A run keeps copies of them, so that
/// it still opens after the originals have been replaced or removed.
namespace stoker {

/// Sets `checksum` in each section of a recipe that names such archives, so that other contents make another recipe.
void identify_programs(Value& recipe);

/// Returns the contents of a recipe's archives by the names of their copies, and changes the recipe to those names.
std::map<std::string, std::string> collect_programs(Value& recipe);

/// Changes a recipe to the copies in a run's or an export's `folder`, where those exist.
void use_kept_programs(Value& recipe, const fs::path& folder);
/// Returns the folder of the run that a checkpoint's folder is in.
inline fs::path run_of_checkpoint(const fs::path& folder) {
  return resolve_path(folder.string()).parent_path().parent_path();
}

}  // namespace stoker
