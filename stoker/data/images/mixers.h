#pragma once

#include "stoker/data/images/transform.h"

namespace stoker {

struct Mixup : SimpleTransform<Mixup, Mixer> {
  static constexpr auto kName = "mixup";
  static constexpr auto kHelp = "Blends in another training image, and its label";

  Mixup() { alpha = 0.2; }
  double mix(Image& image, const Image& partner, Random random) const override;
};

struct Cutmix : SimpleTransform<Cutmix, Mixer> {
  static constexpr auto kName = "cutmix";
  static constexpr auto kHelp = "Pastes in a box of another training image, and that share of its label";

  Cutmix() = default;
  double mix(Image& image, const Image& partner, Random random) const override;
};

}  // namespace stoker
