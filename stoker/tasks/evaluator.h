#pragma once

#include "stoker/models/model.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// The work that a task does only in evaluations, because training has no time for it. A task implements this next to
/// `Task`.
class TaskEvaluator {
 public:
  virtual ~TaskEvaluator() = default;

  /// Returns a task's evaluator, or one that does nothing if the task has none.
  static const TaskEvaluator& of(const Task& task);

  /// Returns `Scores::per_sample`, float32 [N, K], for the model's outputs on a batch.
  virtual at::Tensor eval_step(const Tensors& /*outputs*/, const Batch& /*batch*/) const { return {}; }

  /// Has the model generate text for a batch, and returns further scores. Every rank that has a part of the model calls
  /// it.
  virtual Scores generate(const Model& /*model*/, const BlockRunner& /*runner*/, const Batch& /*batch*/) const {
    return {};
  }

  /// Whether `write_examples` has anything to do.
  virtual bool writes_examples() const { return false; }
  /// Has the model continue a few of the samples once in each evaluation, and returns them for the report. All ranks
  /// call it, and each must generate the same text.
  virtual Json write_examples(const Model& /*model*/, const BlockRunner& /*runner*/, const Dataset& /*dataset*/) const {
    return nullptr;
  }

  /// Returns the totals of an evaluation without samples, for which `Task::metrics` must give every name.
  virtual Totals empty_totals() const { return {}; }

  /// Adds to an evaluation's `totals` what only all samples together can tell, or replaces them. `per_sample` has a row
  /// for each sample, in order. Only rank 0 calls it.
  virtual void complete(Totals& /*totals*/, const at::Tensor& /*per_sample*/) const {}

  /// Returns what the report shows besides the metrics. `per_sample` has a row for each sample of `dataset`, in order.
  virtual Json review(const at::Tensor& /*per_sample*/, const Dataset& /*dataset*/) const { return nullptr; }
};

/// Returns the names of the metrics that an evaluation of `task` reports.
std::vector<std::string> evaluation_metric_names(const Task& task);

}  // namespace stoker
