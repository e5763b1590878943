#pragma once

#include "stoker/data/classes.h"
#include "stoker/data/images/image_files.h"
#include "stoker/data/split_plan.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/images/class_folders.h"

namespace stoker {

/// Finds the classes of the training folders. It refuses folders that are probably not classes, because they all hold
/// the same subfolders, as `cat` and `dog` are in both `batch1` and `batch2`.
ClassList classes_in(const fs::path& root, const ClassFolders& folders);

/// The pictures in the class folders of one split.
struct LabelledPictures {
  fs::path root;
  std::vector<ImageFiles::Item> items;  ///< Sorted by path.
  Labels labels;

  /// Refuses a folder that is none of the classes. Pictures in formats that Stoker cannot decode are left out and
  /// counted in the log, but refused if they are more than a tenth of a class and `may_skip` is false.
  LabelledPictures(fs::path folder, const ClassFolders& folders, const ClassList& classes, bool may_skip);

  Subset all() const { return Subset(Range{0, std::ssize(items)}); }
  /// Adds the paths of some pictures.
  void add_names(const Subset& subset, Crc32c& checksum) const;
  /// Adds every picture's size, and a sample of bytes from up to 16,384 of them. Reading all would take as long as an
  /// epoch. The file `ignored` adds nothing.
  void add_contents(const fs::path& ignored, Crc32c& checksum) const;
};

}  // namespace stoker
