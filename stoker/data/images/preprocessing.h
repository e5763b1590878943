#pragma once

#include <filesystem>
#include <optional>

#include "stoker/config/value.h"
#include "stoker/data/images/image.h"

namespace stoker {

/// The size and the transforms that pretrained weights expect of an image, written as parts of a recipe.
struct Preprocessing {
  Value size;        ///< The size in training, as [height, width].
  Value evaluation;  ///< The list of transforms for evaluation.

  /// Reads the `config.json` of a timm model or of Stoker's export. It returns nothing for any other.
  static std::optional<Preprocessing> in_config(const std::filesystem::path& file);
  /// Reads transformers' `preprocessor_config.json`. A setting that Stoker has no transform for is refused.
  static Preprocessing in_image_processor(const std::filesystem::path& file);

  /// Returns a value for `data.transforms`: a data set's `usual` training transforms, with this size and normalisation.
  Value applied_to(const Value& usual) const;
};

/// Returns the `preprocessor_config.json` with which transformers applies a recipe's evaluation `transforms` to images
/// of any size. It returns null unless those are a resize, a centre crop and a normalisation, or some of them in that
/// order.
Json image_processor_config(const Json& transforms, const ImageSchema& images);

}  // namespace stoker
