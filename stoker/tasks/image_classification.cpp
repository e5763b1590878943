#include "stoker/tasks/image_classification.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/embedded.h"
#include "stoker/data/images/image.h"
#include "stoker/kernels/ops.h"
#include "stoker/tasks/classes.h"

namespace stoker {
namespace {

/// Its statistics are the metrics' sums, and then the number of samples that were not skipped.
class ImageClassification final : public Task {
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

  std::vector<Json> interpret(const Tensors& outputs, const Asking& asking) const override {
    return classes::predictions(outputs.at(0), images_.classes, asking);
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
    for (const char* key : {"kind", "class_counts", "source_size"}) config.erase(key);
    config["transforms"] = recipe.at("data").value("transforms", Json::object()).value("eval", Json::array());
    std::map<std::string, std::string> files{{"config.json", dump(config, 2) + "\n"}};
    // The script can build only the built-in architectures.
    constexpr std::array kKnown{"lenet", "convnet", "resnet8", "resnet18", "resnet34", "resnet50"};
    if (std::ranges::count(kKnown, recipe.at("model").at("type").get<std::string>()) > 0)
      files["classifier.py"] = embedded_files().at("stoker/tasks/classifier.py");
    return files;
  }

 private:
  ImageSchema images_;
  ClassLoss loss_;
  MetricSet metrics_;
};

}  // namespace

void ImageClassificationOptions::describe(Fields& fields) {
  ClassLossOptions::describe(fields);
  fields.add("metrics", metrics, "Reported beside the loss");
}

std::unique_ptr<Task> ImageClassificationOptions::build(const Task::Context& context) const {
  return std::make_unique<ImageClassification>(*this, context.schema);
}

}  // namespace stoker
