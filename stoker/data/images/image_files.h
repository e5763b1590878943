#pragma once

#include <mutex>
#include <set>

#include "stoker/base/files.h"
#include "stoker/data/images/image_source.h"
#include "stoker/formats/images/image_file.h"

namespace stoker {

/// Labelled images that each lie in a file, and are decoded no larger than their transforms need.
class ImageFiles final : public ImageStore {
 public:
  struct Item {
    int64_t label;
    std::string path;  ///< From the root.
  };

  struct Handling {
    bool skips_unreadable = false;
    /// If given, decoded images stay in memory, with their short side at most this.
    std::optional<int64_t> cached_side;
    std::optional<Colour> background;  ///< See `ImageFile`.
  };

  ImageFiles(fs::path root, std::vector<Item> items, Handling handling);

  /// Those that a few files, spread over all, come to the transforms in.
  std::vector<Size> sample_sizes() const;

  int64_t label(int64_t index) const override { return items_[static_cast<size_t>(index)].label; }
  bool fetch(int64_t index, const Pipeline& pipeline, Random random, Image& image) const override;
  Json preview(int64_t index) const override;

 private:
  struct Cached {
    std::mutex mutex;
    Picture picture;
  };

  fs::path path_of(int64_t index) const { return root_ / items_[static_cast<size_t>(index)].path; }
  Size size_of(const ImageFile& file) const;
  /// Calls `read(file)`. False if the file is unreadable and may be skipped.
  bool with_file(int64_t index, const std::function<void(const ImageFile&)>& read) const;
  /// Null if the file is skipped.
  const Picture* cached(int64_t index) const;

  fs::path root_;
  std::vector<Item> items_;
  Handling handling_;
  mutable std::vector<Cached> cache_;
  mutable std::mutex mutex_;
  mutable std::set<int64_t> reported_;
};

}  // namespace stoker
