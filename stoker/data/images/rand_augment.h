#pragma once

#include "stoker/data/images/transform.h"

namespace stoker {

/// RandAugment (Cubuk et al.), with torchvision's operations and magnitudes.
struct RandAugment : SimpleTransform<RandAugment> {
  static constexpr auto kName = "rand_augment";
  static constexpr auto kHelp =
      "Applies a few randomly chosen geometric and colour operations; put it before normalize";

  int64_t count = 2;
  double magnitude = 9;
  std::vector<std::string> operations;

  RandAugment();
  void describe(Fields& fields);
  void complete() const;
  Size output_size(int64_t channels, Size input) const override;
  bool needs_plain_pixels() const override { return true; }
  void apply(Image& image, Random random) const override;
};

}  // namespace stoker
