#pragma once

#include <vector>

#include "stoker/engine/engine_options.h"
#include "stoker/models/model.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// The parts of one micro-batch's forward and backward pass, in the run's precision and with its recomputation.
class Passes {
 public:
  /// `model` and `task` must outlive this.
  Passes(const Model& model, const Task& task, const EngineOptions& options, const ParameterStore& parameters);

  /// Under mixed precision, the weights are rounded once for all passes until the next call of this.
  void note_new_weights() { is_rounded_ = false; }

  /// For the passes that follow; null for none.
  void set_tap(kernels::Tap* tap) { policy_.tap = tap; }

  Tensors forward(Range blocks, Tensors values);
  /// Scores for the loss, or with `for_review`, all that `Task::examine` adds too.
  Scores score(const Tensors& outputs, const Batch& batch, bool for_review = false) const;
  /// Any of the tensors may be undefined.
  void backward(const Tensors& outputs, const Tensors& gradients) const;

  const kernels::Policy& policy() const { return policy_; }

 private:
  const Model& model_;
  const Task& task_;
  Recomputation recomputation_;
  at::Device device_;
  kernels::Policy policy_;
  bool is_rounded_ = false;
};

/// The gradient of `scale` × Σ loss / denominator, for each loss. The denominators are the whole batch's, so the
/// gradients of the batch's parts add up to its own.
Tensors loss_gradients(const Scores& scores, const std::vector<double>& denominators, double scale = 1);

}  // namespace stoker
