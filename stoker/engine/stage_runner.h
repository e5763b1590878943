#pragma once

#include <vector>

#include "stoker/engine/engine_options.h"
#include "stoker/models/model.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// Runs one micro-batch through consecutive blocks of a model, in the run's precision and with its recomputation.
/// Training, evaluation, the probe for the micro-batch size and the planner's dry run all go through it. It knows
/// nothing about ranks.
class StageRunner {
 public:
  /// What a forward pass starts from.
  struct Inputs {
    Tensors activations;  ///< The inputs of the model's first block.
    nn::ForwardContext context;
  };

  /// `model` and `task` must outlive the runner.
  StageRunner(const Model& model, const Task& task, const EngineOptions& options, at::Device device);

  /// Passes a micro-batch through `Task::inputs` and `Model::prepare`, which completes `context`.
  Inputs prepare(const Batch& batch, nn::ForwardContext context = {}) const;
  /// Runs `blocks` on the activations of the block before them, and returns the last one's.
  Tensors forward(Range blocks, Tensors activations, const nn::ForwardContext& context) const;
  /// Passes the outputs of the model's last block to `Task::score`.
  Scores score(const Tensors& outputs, const Batch& batch) const;
  /// Runs the backward pass from `outputs`, which have the given `gradients`. Any of the tensors may be undefined.
  void backward(const Tensors& outputs, const Tensors& gradients) const;

  const kernels::Policy& policy() const { return policy_; }

 private:
  const Model& model_;
  const Task& task_;
  Recomputation recomputation_;
  at::Device device_;
  kernels::Policy policy_;
};

/// Returns the gradient of `scale` × Σ loss / denominator with respect to each loss. The denominators are those of the
/// global batch, so the gradients of the micro-batches add up to the gradient of the whole.
Tensors loss_gradients(const Scores& scores, const std::vector<double>& denominators, double scale = 1);

}  // namespace stoker
