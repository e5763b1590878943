#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// A data set as its makers publish it.
struct Publication {
  struct Download {
    std::string name;
    std::string sha256;
  };

  std::string title;                        ///< "CIFAR-10 (binary version)"
  std::string folder;                       ///< Where a download goes, below the root.
  std::string url;                          ///< Of the folder that has the downloads.
  std::vector<Download> downloads;          ///< The files, perhaps gzipped, or one archive of them.
  std::vector<std::string> files;           ///< Their names once unpacked.
  std::vector<std::string> optional_files;  ///< Read if present.
  std::string debian_package;               ///< If Debian has the downloads.
  /// Sets that share file names are told apart by their folders: says whether one below the root holds another.
  bool (*is_another_set)(const std::string& lowercase_folder) = nullptr;
};

struct DataFile {
  std::string name;  ///< For errors: the path, or the archive and the member.
  std::shared_ptr<const std::string> bytes;
};

/// Reads a set's files, packed or not, from the root or up to three folders below it. If they are not there, they
/// are downloaded first, from `mirror` if one is given. The default root is `data` in the cache folder.
std::map<std::string, DataFile> read_published(const Publication& set, const std::optional<fs::path>& given_root,
                                               const std::optional<std::string>& mirror);

}  // namespace stoker
