#pragma once

#include "stoker/data/images/transform.h"

namespace stoker {

/// The options of every data set whose images are files of their own.
struct ImageFileOptions {
  TransformOptions transforms;
  std::optional<Size> image_size;
  Colour background;
  bool skip_unreadable = false;
  std::optional<int64_t> cache;

  void describe(Fields& fields);
  /// Gives the transforms the `image_size`.
  void complete();
};

}  // namespace stoker
