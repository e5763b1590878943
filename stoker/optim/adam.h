#pragma once

#include <memory>
#include <vector>

#include "stoker/optim/optimizer.h"

namespace stoker {

struct AdamOptions : OptimizerOptions {
  static constexpr auto kName = "adam";
  static constexpr auto kHelp = "Adam, as in PyTorch: weight decay joins the gradient";

  std::vector<double> betas{0.9, 0.999};
  double eps = 1e-8;

  void describe(Fields& fields);
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

struct AdamWOptions : AdamOptions {
  static constexpr auto kName = "adamw";
  static constexpr auto kHelp = "AdamW, as in PyTorch: weight decay shrinks the weights directly";

  AdamWOptions() { weight_decay = 0.01; }
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
