#pragma once

#include "stoker/optim/adam.h"

namespace stoker {

struct LambOptions : AdamWOptions {
  static constexpr auto kName = "lamb";
  static constexpr auto kHelp =
      "LAMB, for large batches: AdamW's update, scaled for each tensor by the norm of its weights";

  LambOptions() { eps = 1e-6; }

  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
