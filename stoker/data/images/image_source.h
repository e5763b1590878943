#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "stoker/data/dataset.h"
#include "stoker/data/images/pipeline.h"
#include "stoker/data/split_plan.h"

namespace stoker {

/// Labelled images, wherever they lie. Several threads may use it at once.
class ImageStore {
 public:
  virtual ~ImageStore() = default;
  virtual int64_t label(int64_t index) const = 0;
  /// Takes an image through `Pipeline::apply`. False for one that is to be skipped.
  virtual bool fetch(int64_t index, const Pipeline& pipeline, Random random, Image& image) const = 0;
  /// See `Dataset::preview`.
  virtual Json preview(int64_t index) const = 0;
};

struct ImageSet {
  struct Part {
    std::shared_ptr<const ImageStore> store;
    Subset samples;
  };

  int64_t channels = 0;
  std::vector<Size> sizes;  ///< Some that occur. The transforms must make them all one.
  std::vector<std::string> classes;
  std::optional<Colour> background = Colour();
  std::optional<int64_t> epoch_size;
  Json plan;  ///< See `SplitPlan::schema`.
  /// See `DataSource::fingerprint_without`. The path may be empty.
  std::function<std::string(const std::filesystem::path&)> fingerprint;

  Part train;
  Part eval;
  std::function<Part()> test;  ///< Called only if the test split is used.
};

/// Its batches have `images`, float32 [N, C, H, W] and channels-last, and `labels`: int64 [N], or where the transforms
/// mix samples, float32 [N, classes].
std::unique_ptr<DataSource> make_image_source(ImageSet set, const TransformOptions& transforms);

}  // namespace stoker
