#pragma once

#include <stoker/stoker.h>

/// A custom image transform. It takes all its random numbers from the generator that it is given, so that a run can be
/// reproduced and resumed.
struct Speckle : stoker::SimpleTransform<Speckle> {
  static constexpr auto kName = "speckle";
  static constexpr auto kHelp = "Replaces some pixels with random values";

  double share = 0.1;

  Speckle() = default;
  void describe(stoker::Fields& fields) {
    fields.add("share", share, "The fraction of the pixels to replace; 0 turns this off").at_least(0).at_most(1);
  }

  void apply(stoker::Image& image, stoker::Random random) const override {
    for (int64_t i = 0; float& value : image.values) {
      if (random.uniform(i) < share) value = static_cast<float>(random.uniform(i + 1));
      i += 2;
    }
  }
};
