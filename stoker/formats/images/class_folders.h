#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// The images in a folder that has a folder for each class.
struct ClassFolders {
  fs::path root;
  /// By the class's name, the paths below its folder, sorted. A folder without images is no class.
  std::map<std::string, std::vector<std::string>> files;
};

/// Takes the files with an image's extension or content, at any depth and through links, unless they are hidden.
/// Throws an `InputError` if there are none.
ClassFolders list_class_folders(const fs::path& root);

/// The same files of one folder, whatever their classes, sorted. There may be none.
std::vector<fs::path> list_images(const fs::path& folder);

/// The parts of a set. Without a folder called `train`, all of it is that part.
struct SplitFolders {
  fs::path train;
  std::optional<fs::path> validation;
  std::optional<fs::path> test;
};

SplitFolders find_split_folders(const fs::path& root);

}  // namespace stoker
