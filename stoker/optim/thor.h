#pragma once

#include "stoker/optim/damping.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

struct ThorOptions : OptimizerOptions {
  static constexpr auto kName = "thor";
  static constexpr auto kHelp =
      "A second-order optimizer: momentum on the natural gradient, with Kronecker factors that are refreshed "
      "periodically";

  double momentum = 0.9;
  Damping damping{0.1};
  int64_t frequency = 100;
  int64_t first_stage_steps = 10;
  bool dynamic_frequency = true;
  int64_t block_size = 128;
  double refresh_threshold = 0.01;
  double freeze_threshold = 0;

  ThorOptions() { lr = 0.02; }

  void describe(Fields& fields);
  void complete() const;
  /// Returns whether the update that follows `updates` earlier ones refreshes the curvature.
  bool refreshes_after(int64_t updates) const;
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
