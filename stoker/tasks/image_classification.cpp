#include "stoker/tasks/image_classification.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/embedded.h"
#include "stoker/data/images/image.h"
#include "stoker/kernels/ops.h"
#include "stoker/tasks/classes.h"

namespace stoker {
namespace {

class ImageClassification final : public Task {
 public:
  ImageClassification(ImageClassificationOptions options, ImageSchema images)
      : options_(std::move(options)), images_(std::move(images)) {}

  std::vector<double> denominators(const Batch& batch) const override {
    return {batch["labels"].ne(kernels::kNoLabel).sum().item<double>()};
  }

  Tensors inputs(const Batch& batch) const override { return {batch["images"]}; }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const auto scored = kernels::cross_entropy(outputs.at(0), batch["labels"], options_.label_smoothing);
    const int64_t top = std::min<int64_t>(5, std::ssize(images_.classes));
    return {{scored.loss_sum}, at::stack({scored.ranks.lt(1), scored.ranks.lt(top)}).sum(1)};
  }

  Metrics metrics(const Totals& totals) const override {
    Metrics metrics = Task::metrics(totals);
    for (const ClassMetric metric : options_.metrics) {
      const auto index = static_cast<size_t>(metric);
      metrics[names_of(metric)[index]] = totals.mean_of(totals.statistic(index), 0);
      if (metric == ClassMetric::kAccuracy) metrics["correct"] = std::llround(totals.statistic(index));
    }
    const int64_t skipped = totals.denominators.empty() ? 0 : totals.samples - std::llround(totals.denominators[0]);
    if (skipped > 0) metrics["skipped_samples"] = skipped;
    return metrics;
  }

  void examine(const Tensors& outputs, const Batch& batch, Scores& scores) const override {
    scores.findings = classes::findings(outputs.at(0), batch["labels"]);
  }

  Json review(const at::Tensor& findings, const Dataset& dataset) const override {
    return classes::review(findings, images_.classes, dataset);
  }

  std::map<std::string, std::string> export_files(const Json& recipe) const override {
    Json config = {{"model", recipe.at("model")}};
    config.update(images_.json());
    config.erase("kind");
    config["transforms"] = recipe.at("data").value("transforms", Json::object()).value("eval", Json::array());
    return {{"config.json", config.dump(2) + "\n"},
            {"classifier.py", std::string(embedded_files().at("stoker/tasks/classifier.py"))}};
  }

 private:
  ImageClassificationOptions options_;
  ImageSchema images_;
};

}  // namespace

void ImageClassificationOptions::describe(Fields& fields) {
  fields.add("label_smoothing", label_smoothing, "The share of each label that is spread over all classes")
      .at_least(0)
      .below(1);
  fields.add("metrics", metrics, "Reported beside the loss");
}

std::unique_ptr<Task> ImageClassificationOptions::build(const Task::Context& context) const {
  return std::make_unique<ImageClassification>(*this, ImageSchema::from(context.schema));
}

}  // namespace stoker
