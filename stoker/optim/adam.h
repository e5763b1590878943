#pragma once

#include <memory>
#include <vector>

#include "stoker/kernels/update_rules.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

struct AdamOptions : OptimizerOptions {
  static constexpr auto kName = "adam";
  static constexpr auto kHelp = "Adam, as in PyTorch: weight decay is added to the gradient";

  std::vector<double> betas{0.9, 0.999};
  double eps = 1e-8;
  bool bias_correction = true;
  /// Whether weight decay is decoupled from the gradient. This is not a recipe option: it distinguishes AdamW from
  /// Adam.
  bool decouples_decay = false;

  void describe(Fields& fields);
  void complete() const;
  /// Returns the kernel's coefficients for update `number`, counted from 1, at learning rate `rate` and weight decay
  /// `decay`.
  kernels::AdamRule rule(double rate, double decay, int64_t number) const;
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

struct AdamWOptions : AdamOptions {
  static constexpr auto kName = "adamw";
  static constexpr auto kHelp = "AdamW, as in PyTorch: weight decay shrinks the weights directly";

  AdamWOptions() {
    weight_decay = 0.01;
    decouples_decay = true;
  }
};

}  // namespace stoker
