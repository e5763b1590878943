#include "stoker/engine/weight_updater.h"

#include <cmath>

#include "stoker/kernels/updates.h"

namespace stoker {

WeightUpdater::WeightUpdater(const ParameterStore& parameters, const Choice<Optimizer>& optimizer,
                             const EngineOptions& options)
    : parameters_(parameters),
      optimizer_(optimizer.build({parameters, options.began_in_format_1})),
      policy_(options.policy()),
      clip_norm_(options.clip_norm),
      loss_scale_(options.scaling()) {}

void WeightUpdater::begin_step(int64_t samples) {
  parameters_.gradients().zero_();
  optimizer_->begin_step({updates_ + 1, samples, loss_scale_.value()});
}

bool WeightUpdater::update(double lr) {
  const Scoped policy(policy_);
  gradient_norm_.reset();
  if (loss_scale_.is_on()) parameters_.optimizer_gradients().div_(loss_scale_.value());
  // The norm is that of the reduced gradient, so an overflow on one rank shows on all.
  has_skipped_ = loss_scale_.skips_overflow() && !std::isfinite(measure_gradient().item<double>());
  loss_scale_.observe(has_skipped_);
  if (has_skipped_) return false;
  if (clip_norm_) parameters_.optimizer_gradients().mul_((*clip_norm_ / (measure_gradient() + 1e-6)).clamp_max(1));
  optimizer_->update(lr, ++updates_);
  return true;
}

std::optional<double> WeightUpdater::gradient_norm() {
  return has_skipped_ ? std::nullopt : std::optional(measure_gradient().item<double>());
}

const at::Tensor& WeightUpdater::measure_gradient() {
  if (gradient_norm_.defined()) return gradient_norm_;
  const Scoped policy(policy_);
  const at::Tensor squares = at::zeros({1}, parameters_.values().options().dtype(at::kDouble));
  if (const Tensors parts = parameters_.distinct_gradients(); !parts.empty())
    squares.add_(kernels::sums_of_squares(parts).sum());
  const Mesh& mesh = parameters_.mesh();
  if (parameters_.shards_updates()) mesh.replicas.all_reduce(squares)->wait();
  mesh.tensor.all_reduce(squares)->wait();
  mesh.pipeline.all_reduce(squares)->wait();
  return gradient_norm_ = squares.sqrt().squeeze();
}

}  // namespace stoker
