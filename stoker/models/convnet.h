#pragma once

#include <memory>
#include <vector>

#include "stoker/models/model.h"
#include "stoker/nn/norm.h"

namespace stoker {

struct ConvNetOptions {
  using Kind = Model;
  static constexpr auto kName = "convnet";
  static constexpr auto kHelp =
      "Stages of 3×3 convolution, norm, ReLU and pooling, then a linear layer; any input size";

  std::vector<int64_t> widths{16, 32, 64};
  std::optional<std::vector<int64_t>> depths;
  nn::NormOptions norm{.groups = 8};

  void describe(Fields& fields);
  std::unique_ptr<Model> build(const Model::Context& context) const;
};

}  // namespace stoker
