#pragma once

#include <map>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// The pictures in a folder and its subfolders, following symbolic links. Paths are relative to the folder, and sorted.
struct PictureList {
  std::vector<std::string> readable;     ///< Files with the extension or the content of a format that Stoker decodes.
  std::vector<std::string> unsupported;  ///< Files with the extension of another picture format, such as `.heic`.
};

/// Lists a folder's pictures. It skips hidden files and Stoker's own run folders, and throws at a broken link, which
/// may have pointed to a folder.
PictureList list_pictures(const fs::path& folder);

/// Returns the folders inside `folder`, sorted. It skips the same entries as `list_pictures`.
std::vector<fs::path> list_subfolders(const fs::path& folder);

/// The pictures in each subfolder of a root folder, keyed by the subfolder's name. Subfolders without pictures are left
/// out.
using ClassFolders = std::map<std::string, PictureList>;

ClassFolders list_class_folders(const fs::path& root);

}  // namespace stoker
