#pragma once

#include <vector>

#include "stoker/engine/engine_options.h"
#include "stoker/models/model.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// The forward and backward pass of one micro-batch, in the run's precision and with its recomputation.
class Passes {
 public:
  /// `model` and `task` must outlive this.
  Passes(const Model& model, const Task& task, const EngineOptions& options, const ParameterStore& parameters);

  /// Under mixed precision, the weights are rounded once for all passes until the next call of this.
  void note_new_weights() { is_rounded_ = false; }

  /// For the passes that follow; null for none.
  void set_tap(kernels::Tap* tap) { policy_.tap = tap; }

  /// Scores for the loss, or with `for_review`, all that `Task::examine` adds too.
  Scores forward(const Batch& batch, bool for_review = false);
  /// Adds the gradient of `scale` × Σ loss / denominator. Each term is divided by the whole batch's count, so the
  /// gradients of the batch's parts add up to its own.
  void backward(const Scores& scores, const std::vector<double>& denominators, double scale = 1) const;

  const kernels::Policy& policy() const { return policy_; }

 private:
  const Model& model_;
  const Task& task_;
  Recomputation recomputation_;
  kernels::Policy policy_;
  bool is_rounded_ = false;
};

}  // namespace stoker
