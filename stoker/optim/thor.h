#pragma once

#include "stoker/optim/adam.h"
#include "stoker/optim/damping.h"

namespace stoker {

/// THOR's update rules. `kAuto` is `kRelative` for a model with layer norms, and `kPublished` for any other.
enum class ThorForm : uint8_t { kAuto, kPublished, kRelative };
inline std::vector<std::string> names_of(ThorForm /*unused*/) { return {"auto", "published", "relative"}; }

struct ThorOptions : OptimizerOptions {
  static constexpr auto kName = "thor";
  static constexpr auto kHelp =
      "A second-order optimizer: momentum on the natural gradient, with Kronecker factors that are refreshed "
      "periodically";

  ThorForm form = ThorForm::kAuto;
  double momentum = 0.9;
  Damping damping{0.1};
  int64_t frequency = 100;
  int64_t first_stage_steps = 10;
  bool dynamic_frequency = true;
  int64_t block_size = 128;
  double refresh_threshold = 0.01;
  double freeze_threshold = 0;
  std::optional<double> clip_tensor_norm;
  double factor_decay = 0.7;
  double adamw_lr_scale = 0.2;
  AdamWOptions adamw;  ///< Only its `betas` and `eps` are options.

  ThorOptions() { lr = 0.02; }

  void describe(Fields& fields);
  void complete() const;
  /// Returns whether the update that follows `updates` earlier ones refreshes the curvature.
  bool refreshes_after(int64_t updates, bool is_relative = false) const;
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
