#pragma once

#include <memory>

#include "stoker/optim/optimizer.h"

namespace stoker {

struct SgdOptions : OptimizerOptions {
  static constexpr auto kName = "sgd";
  static constexpr auto kHelp = "Stochastic gradient descent with momentum, as in PyTorch";

  double momentum = 0;
  bool nesterov = false;

  void describe(Fields& fields);
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
