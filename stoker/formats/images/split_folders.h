#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// The folders that hold the splits of a set of pictures.
struct SplitFolders {
  fs::path train;
  std::optional<fs::path> validation;
  std::optional<fs::path> test;
};

/// Finds the splits below `root` by their usual names, such as `train`, `training_set`, `seg_train`, `valid`, `dev` or
/// `Test Images`. If there is no training folder, `root` itself is the training split, apart from a folder `test`. A
/// folder that is listed in `classes` is always a class and never a split.
SplitFolders find_split_folders(const fs::path& root, const std::vector<std::string>& classes);

/// Finds the splits with the shorter list of names that run format 1 knew, so that such a run resumes on the same data.
SplitFolders find_split_folders_of_format_1(const fs::path& root);

}  // namespace stoker
