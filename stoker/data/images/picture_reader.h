#pragma once

#include <ATen/ATen.h>

#include "stoker/base/files.h"
#include "stoker/data/images/pipeline.h"

namespace stoker {

/// Transforms that do not start with a resize count on the `usual` size of their set's images. This adds that resize.
TransformList for_any_size(TransformList transforms, Size usual);

/// Brings any image file into the form that a model was evaluated on.
class PictureReader {
 public:
  /// The transforms go through `for_any_size`. A picture also turns grey if the set's images were.
  PictureReader(const ImageSchema& schema, TransformList transforms);

  /// Float32 [1, C, H, W]. A failure is an `InputError` that names the file.
  at::Tensor read(const fs::path& path) const;

 private:
  std::optional<Colour> background_;
  Pipeline pipeline_;
};

}  // namespace stoker
