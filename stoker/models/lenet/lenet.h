#pragma once

#include <memory>

#include "stoker/config/options.h"
#include "stoker/models/model.h"
#include "stoker/models/torchvision_adapter.h"

namespace stoker {

/// LeNet-5 with ReLU and max-pooling. It maps images [N, C, H, W] of at least 16×16 pixels to logits [N, classes].
struct LeNetOptions {
  using Kind = Model;
  static constexpr auto kName = "lenet";
  static constexpr auto kHelp =
      "LeNet-5: two pooled 5×5 convolutions of 6 and 16 channels, then linear layers of 120 and 84 units";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& context);
  static auto adapter() { return torchvision_adapter(kName); }
};

}  // namespace stoker
