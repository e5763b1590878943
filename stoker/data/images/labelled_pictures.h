#pragma once

#include "stoker/data/classes.h"
#include "stoker/data/images/image_files.h"
#include "stoker/data/split_plan.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/images/class_folders.h"

namespace stoker {

/// Returns the classes that the training folders define. It throws if the folders are probably not classes because they
/// all hold the same subfolders, for example if `batch1` and `batch2` both hold `cat` and `dog`.
ClassList classes_in(const fs::path& root, const ClassFolders& folders);

/// The image files in the class folders of one split.
struct LabelledPictures {
  fs::path root;
  std::vector<ImageFiles::Item> items;  ///< Sorted by path.
  Labels labels;

  /// Throws if a folder is not one of `classes`. Images in formats that Stoker cannot decode are left out and counted
  /// in the log, but they are an error if they are more than a tenth of a class and `may_skip` is false.
  LabelledPictures(fs::path folder, const ClassFolders& folders, const ClassList& classes, bool may_skip);

  Subset all() const { return Subset(Range{0, std::ssize(items)}); }
  /// Adds the paths of the images in `subset` to `checksum`.
  void add_names(const Subset& subset, Crc32c& checksum) const;
};

/// Adds to `checksum` the size of every file, and a few bytes from up to 16,384 of them. Reading everything would take
/// as long as an epoch. The file `ignored` is left out.
void add_contents(const fs::path& root, const std::vector<ImageFiles::Item>& items, const fs::path& ignored,
                  Crc32c& checksum);

}  // namespace stoker
