#pragma once

#include "stoker/tasks/class_loss.h"
#include "stoker/tasks/metric.h"
#include "stoker/tasks/prediction.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// The part of a task that compares a model's outputs [N, K] with a batch's `labels`, whether the inputs are images or
/// texts. `Task`, `TaskEvaluator` and `ImagePostprocessor` describe the functions.
class Objective {
 public:
  virtual ~Objective() = default;

  virtual double denominator(const Batch& batch) const = 0;
  virtual Scores score(const at::Tensor& outputs, const Batch& batch) const = 0;
  virtual Metrics metrics(const Totals& totals) const = 0;
  virtual at::Tensor per_sample(const at::Tensor& outputs, const Batch& batch) const = 0;
  virtual Totals empty_totals() const { return {}; }
  virtual void complete(Totals& /*totals*/, const at::Tensor& /*per_sample*/) const {}
  virtual Json review(const at::Tensor& per_sample, const Dataset& dataset) const = 0;
  virtual std::vector<Json> predictions(const at::Tensor& outputs, const PredictOptions& options) const = 0;
};

/// Returns the objective of one class for each sample. It counts the hits of each class in every step.
std::unique_ptr<Objective> make_class_objective(const ClassLossOptions& options, const Json& schema);
/// Returns the same with the given `metrics`. It counts the hits of each class only in evaluations, since an image set
/// may have thousands of classes.
std::unique_ptr<Objective> make_class_objective(const ClassLossOptions& options,
                                                const std::vector<Choice<Metric>>& metrics, const Json& schema);
/// Returns the objective of any number of classes for each sample, with binary cross-entropy.
std::unique_ptr<Objective> make_multi_label_objective(const ClassifierOptions& options, const Json& schema);
/// Returns the objective of numbers, with the mean squared error in the units of `TargetScale`.
std::unique_ptr<Objective> make_regression_objective(const Json& schema);

/// Throws an `OptionError` unless the data's labels are of the `wanted` kind. `remedy` names the data types that are.
void expect_target(const Json& schema, Target wanted, std::string_view remedy);

/// The labels [N, K] of a batch in which a skipped sample has NaN. Both members are float64 on the CPU.
struct PresentLabels {
  at::Tensor values;   ///< [N, K], with zeros for a skipped sample.
  at::Tensor present;  ///< [N, 1]: 0 for a skipped sample, and otherwise 1.

  explicit PresentLabels(const Batch& batch);
};

}  // namespace stoker
