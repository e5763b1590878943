#include "stoker/tasks/image_classification.h"

#include <algorithm>
#include <cmath>

#include "stoker/data/images/image.h"
#include "stoker/kernels/ops.h"
#include "stoker/tasks/classification.h"
#include "stoker/tasks/evaluator.h"

namespace stoker {
namespace {

/// The image classification task. Its statistics are the metrics' sums, followed by the number of samples that were not
/// skipped.
// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class ImageClassification final : public Task, public TaskEvaluator, public ImagePostprocessor {
 public:
  ImageClassification(const ImageClassificationOptions& options, const Json& schema)
      : images_(ImageSchema::from(schema)), loss_(options, schema), metrics_(options.metrics, schema) {}

  std::vector<double> denominators(const Batch& batch) const override { return {loss_.denominator(batch["labels"])}; }

  Tensors inputs(const Batch& batch) const override { return {batch["images"]}; }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor& labels = batch["labels"];
    const at::Tensor counted = kernels::hard_labels(labels).ne(kernels::kNoLabel).sum(0);
    return {{loss_.sum(outputs.at(0), labels)}, metrics_.sums(outputs.at(0), labels, counted)};
  }

  Metrics metrics(const Totals& totals) const override {
    const double counted = totals.statistic(metrics_.size());
    Metrics metrics = Task::metrics(totals);
    metrics.update(metrics_.values(totals.statistics, counted));
    if (const int64_t skipped = totals.samples - std::llround(counted); skipped > 0)
      metrics["skipped_samples"] = skipped;
    return metrics;
  }

  std::vector<Json> postprocess(const Tensors& outputs, const PredictOptions& options) const override {
    return classification::predictions(outputs.at(0), images_.classes, options);
  }

  at::Tensor eval_step(const Tensors& outputs, const Batch& batch) const override {
    return classification::per_sample(outputs.at(0), batch["labels"]);
  }

  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    return classification::review(per_sample, images_.classes, dataset);
  }

 private:
  ImageSchema images_;
  ClassLoss loss_;
  MetricSet metrics_;
};

}  // namespace

void ImageClassificationOptions::describe(Fields& fields) {
  ClassLossOptions::describe(fields);
  fields.add("metrics", metrics, "The metrics that are reported next to the loss");
}

std::unique_ptr<Task> ImageClassificationOptions::build(const Task::Context& context) const {
  return std::make_unique<ImageClassification>(*this, context.schema);
}

}  // namespace stoker
