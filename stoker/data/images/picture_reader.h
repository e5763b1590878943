#pragma once

#include <ATen/ATen.h>

#include "stoker/base/files.h"
#include "stoker/data/images/pipeline.h"

namespace stoker {

/// Brings any image file into the form that a model was evaluated on.
class PictureReader {
 public:
  /// If the transforms do not start with a resize, they count on the size that the set's images had, and so a picture
  /// first gets that. It also turns grey if they were.
  PictureReader(const ImageSchema& schema, TransformList transforms);

  /// Float32 [1, C, H, W]. A failure is an `InputError` that names the file.
  at::Tensor read(const fs::path& path) const;

 private:
  Pipeline pipeline_;
};

}  // namespace stoker
