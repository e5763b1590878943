#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// Describes the files of a public data set and where to download them.
struct Publication {
  struct Download {
    std::string name;
    std::string sha256;
  };

  std::string title;                        ///< For messages, such as "CIFAR-10 (binary version)".
  std::string folder;                       ///< The folder below the root that downloads are saved in.
  std::string url;                          ///< The URL of the folder that holds the downloads.
  std::vector<Download> downloads;          ///< The files, possibly gzipped, or one archive of them.
  std::vector<std::string> files;           ///< The names of the files after unpacking.
  std::vector<std::string> optional_files;  ///< Further files that are read if they are present.
  std::string debian_package;               ///< The Debian package with the downloads, if any.
  /// Returns whether a folder below the root holds a different data set. Sets that use the same file names, such as
  /// MNIST and Fashion-MNIST, are told apart this way.
  bool (*is_another_set)(const std::string& lowercase_folder) = nullptr;
};

/// The unpacked contents of one file of a data set.
struct DataFile {
  std::string name;  ///< For error messages: the path, or the archive and its member.
  std::shared_ptr<const std::string> bytes;
};

/// Reads the files of a data set, compressed or not, from the root or from up to three levels of folders below it, and
/// returns them by name. Missing files are downloaded first, from `mirror` if one is given. The default root is `data`
/// in the cache folder.
std::map<std::string, DataFile> read_published(const Publication& set, const std::optional<fs::path>& given_root,
                                               const std::optional<std::string>& mirror);

}  // namespace stoker
