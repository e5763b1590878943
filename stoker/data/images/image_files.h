#pragma once

#include <mutex>
#include <set>

#include "stoker/base/files.h"
#include "stoker/data/images/image_source.h"
#include "stoker/formats/images/image_file.h"

namespace stoker {

/// Labelled images that are stored one in each file. They are decoded at no higher resolution than the transforms need.
class ImageFiles final : public ImageStore {
 public:
  struct Item {
    int64_t label;
    std::string path;  ///< Relative to the root.
  };

  /// Options for reading the files.
  struct Handling {
    bool skips_unreadable = false;
    /// If this is set, decoded images are cached in memory, shrunk so that their short side is at most this long.
    std::optional<int64_t> cached_side;
    std::optional<Colour> background;  ///< The colour under transparent pixels; see `ImageFile`.
  };

  ImageFiles(fs::path root, std::vector<Item> items, Handling handling);

  /// Returns the sizes that a few evenly spaced images have when they reach the transforms.
  std::vector<Size> sample_sizes() const;

  int64_t label(int64_t index) const override { return items_[static_cast<size_t>(index)].label; }
  bool fetch(int64_t index, const Pipeline& pipeline, const Slot& slot, Image& image) const override;
  Json preview(int64_t index) const override;

 private:
  struct Cached {
    std::mutex mutex;
    Picture picture;
  };

  fs::path path_of(int64_t index) const { return root_ / items_[static_cast<size_t>(index)].path; }
  Size size_of(const ImageFile& file) const;
  /// Opens a file and calls `read(file)`. Returns false if the file is unreadable and may be skipped.
  bool with_file(int64_t index, const std::function<void(const ImageFile&)>& read) const;
  /// Returns the cached image, and decodes it on first use. Returns null if the file is skipped.
  const Picture* cached(int64_t index) const;

  fs::path root_;
  std::vector<Item> items_;
  Handling handling_;
  mutable std::vector<Cached> cache_;
  mutable std::mutex mutex_;
  mutable std::set<int64_t> reported_;
};

}  // namespace stoker
