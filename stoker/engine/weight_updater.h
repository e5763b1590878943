#pragma once

#include <memory>
#include <optional>

#include "stoker/config/registry.h"
#include "stoker/engine/engine_options.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

/// The part of a step that turns gradients into new weights: it undoes the loss scale, checks for overflow, clips, and
/// calls the optimizer. `update` and `gradient_norm` are collectives.
class WeightUpdater {
 public:
  /// `parameters` must outlive the updater.
  WeightUpdater(const ParameterStore& parameters, const Choice<Optimizer>& optimizer, const EngineOptions& options);

  /// Zeroes the gradients, and tells the optimizer that a step over this many samples begins.
  void begin_step(int64_t samples);
  /// Updates the weights that this rank owns. After an overflow it changes nothing, and returns false.
  bool update(double lr);

  /// Returns the norm of the last step's gradient before clipping, or nothing if that step was skipped.
  std::optional<double> gradient_norm();

  int64_t updates() const { return updates_; }
  void set_updates(int64_t updates) { updates_ = updates; }
  Optimizer& optimizer() const { return *optimizer_; }
  LossScale& loss_scale() { return loss_scale_; }

 private:
  const at::Tensor& measure_gradient();

  const ParameterStore& parameters_;
  std::unique_ptr<Optimizer> optimizer_;
  kernels::Policy policy_;
  std::optional<double> clip_norm_;
  LossScale loss_scale_;
  int64_t updates_ = 0;
  at::Tensor gradient_norm_;  // Undefined until it is needed.
  bool has_skipped_ = false;
};

}  // namespace stoker
