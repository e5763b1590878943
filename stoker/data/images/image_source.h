#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "stoker/data/dataset.h"
#include "stoker/data/images/pipeline.h"
#include "stoker/data/split_plan.h"

namespace stoker {

/// The interface to labelled images, whether they are in memory or in files. Several threads may use it at once.
class ImageStore {
 public:
  virtual ~ImageStore() = default;
  virtual int64_t label(int64_t index) const = 0;
  /// Loads an image into `image` and runs `Pipeline::apply` on it. Returns false if the image is to be skipped.
  virtual bool fetch(int64_t index, const Pipeline& pipeline, const Slot& slot, Image& image) const = 0;
  /// Returns an image in a form for display. See `Dataset::preview`.
  virtual Json preview(int64_t index) const = 0;
};

/// Everything that `make_image_source` needs to know about a set of labelled images.
struct ImageSet {
  /// One split: some of the samples of a store.
  struct Part {
    std::shared_ptr<const ImageStore> store;
    Subset samples;
    /// [store's images, classes]: for `Target::kClasses` and `kNumbers`, the labels that replace those of the store.
    at::Tensor targets;
  };

  int64_t channels = 0;
  /// Some of the image sizes that occur. The transforms must map them all to one size.
  std::vector<Size> sizes;
  std::vector<std::string> classes;
  std::optional<Colour> background = Colour();
  std::optional<int64_t> epoch_size;
  Json plan;  ///< The result of `SplitPlan::schema`, and any other entries for the schema.
  /// Returns the fingerprint without the contents of one file; see `DataSource::fingerprint_without`. The path may be
  /// empty.
  std::function<std::string(const std::filesystem::path&)> fingerprint;

  Part train;
  Part eval;
  std::function<Part()> test;  ///< Called only if the test split is used.
};

/// Returns a data source whose batches have `images` and `labels`. The images are float32 [N, C, H, W] in channels-last
/// layout. The labels are int64 [N], or float32 [N, classes] if the transforms mix samples. With `Part::targets`, they
/// are its rows, and NaN for a skipped image.
std::unique_ptr<DataSource> make_image_source(ImageSet set, const TransformOptions& transforms);

}  // namespace stoker
