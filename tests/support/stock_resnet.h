#pragma once

#include "stoker/config/options.h"
#include "stoker/models/model.h"

namespace stoker::test {

/// ResNet-18 with the CIFAR stem, written with LibTorch's own layers, for `./dev bench stock`.
struct StockResNet {
  using Kind = Model;
  static constexpr auto kName = "stock_resnet18";
  static constexpr auto kHelp = "ResNet-18 from torch::nn layers";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& context);
};

}  // namespace stoker::test
