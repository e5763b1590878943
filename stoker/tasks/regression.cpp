// The objective of one or more numbers for each sample.
#include <cmath>

#include "stoker/kernels/precision.h"
#include "stoker/tasks/class_counts.h"
#include "stoker/tasks/objective.h"

namespace stoker {
namespace {

/// Its statistics are the sums of `Sum` for each number, in the units of the scale.
class RegressionObjective final : public Objective {
 public:
  explicit RegressionObjective(const Json& schema)
      : names_(schema.at("classes")),
        means_(at::tensor(TargetScale::of(schema).means, at::kDouble)),
        deviations_(at::tensor(TargetScale::of(schema).deviations, at::kDouble)) {}

  double denominator(const Batch& batch) const override {
    return PresentLabels(batch).present.sum().item<double>() * static_cast<double>(names_.size());
  }

  Scores score(const at::Tensor& outputs, const Batch& batch) const override {
    const auto [labels, present] = PresentLabels(batch);
    const Tensors known =
        upload(at::stack({(labels - means_) / deviations_, at::ones_like(labels)}) * present, outputs.device())
            .unbind();
    const auto& [y, counts] = std::tie(known[0], known[1]);
    const at::Tensor guesses = outputs.to(at::kDouble) * counts;
    const at::Tensor p = guesses.detach();
    const at::Tensor sums = at::stack({counts, (p - y).square(), (p - y).abs(), p, y, p * p, y * y, p * y}, 2).sum(0);
    return {{(guesses - y).square().sum().to(kernels::full_type(outputs))}, sums.flatten()};
  }

  /// With several numbers, each metric is the mean of theirs.
  Metrics metrics(const Totals& totals) const override {
    double rmse = 0;
    double mae = 0;
    double pearson = 0;
    for (size_t i = 0; const double deviation : to_doubles(deviations_)) {
      const auto mean = [&, first = kSums * i++](Sum sum) {
        return totals.statistic(first + sum) / std::max(1.0, totals.statistic(first + kCount));
      };
      rmse += std::sqrt(mean(kSquaredError)) * deviation;
      mae += mean(kAbsoluteError) * deviation;
      const double variances =
          (mean(kGuessSquared) - mean(kGuess) * mean(kGuess)) * (mean(kLabelSquared) - mean(kLabel) * mean(kLabel));
      if (variances > 1e-24) pearson += (mean(kProduct) - mean(kGuess) * mean(kLabel)) / std::sqrt(variances);
    }
    const auto count = static_cast<double>(names_.size());
    Metrics metrics = {
        {"loss", totals.loss()}, {"rmse", rmse / count}, {"mae", mae / count}, {"pearson", pearson / count}};
    if (const int64_t skipped = totals.samples - std::llround(totals.statistic(kCount)); skipped > 0)
      metrics["skipped_samples"] = skipped;
    return metrics;
  }

  /// Returns [N, 2 × numbers] with the labels and the predictions, in the units of the scale.
  at::Tensor per_sample(const at::Tensor& outputs, const Batch& batch) const override {
    return at::cat(
        {((batch.on_host("labels") - means_) / deviations_).to(at::kFloat), outputs.to(at::kCPU, at::kFloat)}, 1);
  }

  /// Returns the largest errors, and some pairs of a label and its prediction for the first number.
  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    constexpr int64_t kMostPoints = 500;
    const Tensors scaled = per_sample.chunk(2, 1);
    const at::Tensor labels = in_own_units(scaled[0]);
    const at::Tensor guesses = in_own_units(scaled[1]);
    const auto some = [&](const at::Tensor& values) {
      return to_doubles(values.select(1, 0).slice(0, 0, std::nullopt, 1 + (values.size(0) - 1) / kMostPoints));
    };
    Json result = {{"scatter", {{"name", names_.front()}, {"labels", some(labels)}, {"guesses", some(guesses)}}},
                   {"mistakes", Json::array()}};
    const auto listed = [](const at::Tensor& row) { return fmt::format("{:.6g}", fmt::join(to_doubles(row), ", ")); };
    for (const int64_t sample : worst_samples((scaled[0] - scaled[1]).square().sum(1).nan_to_num())) {
      result["mistakes"].push_back({{"sample", sample},
                                    {"expected", listed(labels[sample])},
                                    {"guessed", listed(guesses[sample])},
                                    {"preview", dataset.preview(sample)}});
    }
    return result;
  }

  std::vector<Json> predictions(const at::Tensor& outputs, const PredictOptions& options) const override {
    if (options.top_k > 1) throw InputError("--top-k is for classifiers, and this model predicts numbers");
    std::vector<Json> results;
    for (const at::Tensor& row : in_own_units(outputs.cpu()).unbind()) {
      Json values = Json::object();
      for (size_t i = 0; const double value : to_doubles(row)) values[names_.at(i++)] = value;
      results.push_back(names_.size() == 1 ? Json{{"value", values.front()}} : Json{{"values", values}});
    }
    return results;
  }

 private:
  enum Sum : uint8_t {
    kCount,
    kSquaredError,
    kAbsoluteError,
    kGuess,
    kLabel,
    kGuessSquared,
    kLabelSquared,
    kProduct,
    kSums
  };

  at::Tensor in_own_units(const at::Tensor& scaled) const { return scaled.to(at::kDouble) * deviations_ + means_; }

  std::vector<std::string> names_;
  at::Tensor means_;
  at::Tensor deviations_;
};

}  // namespace

std::unique_ptr<Objective> make_regression_objective(const Json& schema) {
  expect_target(schema, Target::kNumbers, "image_table or text_table");
  return std::make_unique<RegressionObjective>(schema);
}

}  // namespace stoker
