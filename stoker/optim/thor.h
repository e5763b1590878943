#pragma once

#include "stoker/optim/damping.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

struct ThorOptions : OptimizerOptions {
  static constexpr auto kName = "thor";
  static constexpr auto kHelp =
      "Momentum on the natural gradient, by Kronecker factors that are refreshed now and then";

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
  /// Whether the update that follows `updates` earlier ones measures the curvature.
  bool refreshes_after(int64_t updates) const;
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
