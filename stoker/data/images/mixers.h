#pragma once

#include "stoker/data/images/transform.h"

namespace stoker {

struct Mixup : SimpleTransform<Mixup, Mixer> {
  static constexpr auto kName = "mixup";
  static constexpr auto kHelp =
      "Blends the image with another training image, and blends their labels in the same proportion";

  Mixup() { alpha = 0.2; }
  double mix(Image& image, const Image& partner, Random random) const override;
};

struct Cutmix : SimpleTransform<Cutmix, Mixer> {
  static constexpr auto kName = "cutmix";
  static constexpr auto kHelp =
      "Pastes a box from another training image into the image, and mixes their labels in proportion to the area";

  Cutmix() = default;
  double mix(Image& image, const Image& partner, Random random) const override;
};

}  // namespace stoker
