#pragma once

#include <ATen/ATen.h>

#include "stoker/base/files.h"
#include "stoker/data/images/pipeline.h"

namespace stoker {

/// Returns transforms that accept images of any size. A list that does not start with a resize assumes the `usual` size
/// of its data set's images, so a resize to that size is inserted at its start.
TransformList for_any_size(TransformList transforms, Size usual);

/// Reads any image file and preprocesses it in the way that a model's evaluation images were.
class PictureReader {
 public:
  /// Applies `for_any_size` to `transforms`. Images are also converted to grey if the model was trained on grey images.
  PictureReader(const ImageSchema& schema, TransformList transforms);

  /// Returns the image as float32 [1, C, H, W]. On failure, throws an `InputError` that names the file.
  at::Tensor read(const fs::path& path) const;

 private:
  std::optional<Colour> background_;
  Pipeline pipeline_;
};

}  // namespace stoker
