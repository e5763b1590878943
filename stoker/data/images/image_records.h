#pragma once

#include <string_view>

#include "stoker/data/images/transform.h"
#include "stoker/data/splits.h"

namespace stoker {

/// Labelled images of one size, held in memory.
struct ImageRecords {
  struct Record {
    int64_t label;
    std::string_view planes;  ///< The pixels as bytes, laid out [channels, height, width].
  };

  int64_t channels = 0;
  Size size;
  std::vector<std::string> classes;
  std::vector<Record> train;
  std::vector<Record> test;
  std::vector<std::shared_ptr<const std::string>> files;  ///< Owns the memory that the records point into.
};

/// Returns a data source for images in memory. Pass on the `context` that your `build` receives, so that a run which
/// selects by evaluation can hold out samples.
std::unique_ptr<DataSource> make_image_source(ImageRecords records, const SplitOptions& splits,
                                              const TransformOptions& transforms,
                                              const DataSource::Context& context = {});

}  // namespace stoker
