#pragma once

#include <filesystem>
#include <optional>

#include "stoker/base/value.h"

namespace stoker {

/// What some weights expect of an image, in a recipe's terms.
struct Preprocessing {
  Value size;        ///< In training: [height, width].
  Value evaluation;  ///< A list of transforms.

  /// From the `config.json` of a timm model or of an export. Empty for any other.
  static std::optional<Preprocessing> in_config(const std::filesystem::path& file);

  /// A value for `data.transforms`: a set's `usual` training transforms, with this size and normalisation.
  Value applied_to(const Value& usual) const;
};

}  // namespace stoker
