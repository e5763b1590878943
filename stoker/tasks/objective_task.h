#pragma once

#include "stoker/tasks/evaluator.h"
#include "stoker/tasks/objective.h"

namespace stoker {

/// A task that leaves all of its scoring to an `Objective`. A subclass supplies the model's inputs.
// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class ObjectiveTask : public Task, public TaskEvaluator {
 public:
  explicit ObjectiveTask(std::unique_ptr<Objective> objective) : objective_(std::move(objective)) {}

  std::vector<double> denominators(const Batch& batch) const override { return {objective_->denominator(batch)}; }
  Scores score(const Tensors& outputs, const Batch& batch) const override {
    return objective_->score(outputs.at(0), batch);
  }
  Metrics metrics(const Totals& totals) const override { return objective_->metrics(totals); }

  at::Tensor eval_step(const Tensors& outputs, const Batch& batch) const override {
    return objective_->per_sample(outputs.at(0), batch);
  }
  Totals empty_totals() const override { return objective_->empty_totals(); }
  void complete(Totals& totals, const at::Tensor& per_sample) const override {
    objective_->complete(totals, per_sample);
  }
  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    return objective_->review(per_sample, dataset);
  }

 protected:
  const Objective& objective() const { return *objective_; }

 private:
  std::unique_ptr<Objective> objective_;
};

}  // namespace stoker
