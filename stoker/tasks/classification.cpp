// The objectives of one class for each sample.
#include <map>

#include "stoker/kernels/ops.h"
#include "stoker/tasks/class_counts.h"
#include "stoker/tasks/objective.h"

namespace stoker {
namespace {

class ClassObjective : public Objective {
 public:
  ClassObjective(const ClassLossOptions& options, const Json& schema)
      : names_(schema.at("classes")), loss_(options, schema) {}

  double denominator(const Batch& batch) const override { return loss_.denominator(batch["labels"]); }

  /// Returns [N, 3] with the label, the predicted class and its probability.
  at::Tensor per_sample(const at::Tensor& logits, const Batch& batch) const override {
    const auto [probability, guess] = logits.softmax(1, at::kFloat).max(1);
    return at::stack(
        {kernels::hard_labels(batch["labels"]).to(at::kFloat), guess.to(at::kFloat), probability.nan_to_num()}, 1);
  }

  /// Returns the confusion matrix, each class's figures, and the wrong predictions in which the model was most
  /// confident.
  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    const auto rows = per_sample.accessor<float, 2>();
    const auto label = [&](int64_t sample) { return static_cast<int64_t>(rows[sample][0]); };
    const auto guess = [&](int64_t sample) { return static_cast<int64_t>(rows[sample][1]); };
    std::map<std::pair<int64_t, int64_t>, int64_t> counts;
    for (int64_t sample = 0; sample < rows.size(0); ++sample) {
      if (label(sample) >= 0) ++counts[{label(sample), guess(sample)}];
    }

    Json result = {{"classes", names_},
                   {"figures", ClassCounts(count(per_sample)).figures(names_)},
                   {"confusion", Json::array()},
                   {"mistakes", Json::array()}};
    for (const auto& [cell, samples] : counts) result["confusion"].push_back({cell.first, cell.second, samples});
    const Tensors columns = per_sample.unbind(1);
    for (const int64_t sample : worst_samples((columns[2] + 1) * (columns[0].ge(0) & columns[0].ne(columns[1])))) {
      result["mistakes"].push_back({{"sample", sample},
                                    {"label", label(sample)},
                                    {"guess", guess(sample)},
                                    {"probability", rows[sample][2]},
                                    {"preview", dataset.preview(sample)}});
    }
    return result;
  }

  std::vector<Json> predictions(const at::Tensor& logits, const PredictOptions& options) const override {
    const int64_t top_k = options.top_k;
    const auto [probabilities, guesses] = logits.cpu().softmax(1, at::kDouble).topk(std::min(top_k, logits.size(1)), 1);
    std::vector<Json> results;
    for (int64_t sample = 0; sample < guesses.size(0); ++sample) {
      Json top = Json::array();
      for (int64_t k = 0; k < guesses.size(1); ++k) {
        top.push_back({{"label", names_.at(static_cast<size_t>(guesses[sample][k].item<int64_t>()))},
                       {"probability", probabilities[sample][k].item<double>()}});
      }
      results.push_back(top.front());
      if (top_k > 1) results.back()["top"] = top;
    }
    return results;
  }

 protected:
  at::Tensor loss_sum(const at::Tensor& logits, const at::Tensor& labels) const { return loss_.sum(logits, labels); }

  /// Returns the sums for `ClassCounts`.
  std::vector<double> count(const at::Tensor& per_sample) const {
    std::vector<double> sums(3 * names_.size());
    const auto rows = per_sample.accessor<float, 2>();
    for (int64_t sample = 0; sample < rows.size(0); ++sample) {
      if (rows[sample][0] < 0) continue;
      const auto label = static_cast<size_t>(rows[sample][0]);
      const auto guess = static_cast<size_t>(rows[sample][1]);
      sums.at(3 * label) += label == guess ? 1 : 0;
      ++sums.at(3 * guess + 1);
      ++sums.at(3 * label + 2);
    }
    return sums;
  }

  static Metrics means_over_classes(const ClassCounts& counts) {
    return {{"macro_f1", counts.macro_f1()}, {"balanced_accuracy", counts.balanced_accuracy()}};
  }

 private:
  std::vector<std::string> names_;
  ClassLoss loss_;
};

/// Its statistics are those of `ClassCounts`.
class CountingClassObjective final : public ClassObjective {
 public:
  using ClassObjective::ClassObjective;

  Scores score(const at::Tensor& logits, const Batch& batch) const override {
    const at::Tensor& labels = batch["labels"];
    const at::Tensor all = at::arange(logits.size(1), labels.options());
    return {{loss_sum(logits, labels)},
            ClassCounts::sums(logits.detach().argmax(1, /*keepdim=*/true) == all, labels.unsqueeze(1) == all)};
  }

  Metrics metrics(const Totals& totals) const override {
    const ClassCounts counts(totals.statistics);
    Metrics metrics = {
        {"loss", totals.loss()}, {"accuracy", counts.total().recall()}, {"correct", std::llround(counts.total().hits)}};
    metrics.update(means_over_classes(counts));
    return metrics;
  }
};

/// Its statistics are the metrics' sums and the number of samples that were not skipped. After an evaluation, those of
/// `ClassCounts` follow.
class MeasuredClassObjective final : public ClassObjective {
 public:
  MeasuredClassObjective(const ClassLossOptions& options, const std::vector<Choice<Metric>>& metrics,
                         const Json& schema)
      : ClassObjective(options, schema), metrics_(metrics, schema) {}

  Scores score(const at::Tensor& logits, const Batch& batch) const override {
    const at::Tensor& labels = batch["labels"];
    const at::Tensor counted = kernels::hard_labels(labels).ne(kernels::kNoLabel).sum(0);
    return {{loss_sum(logits, labels)}, metrics_.sums(logits, labels, counted)};
  }

  Totals empty_totals() const override { return {.statistics = std::vector<double>(metrics_.size() + 2)}; }

  void complete(Totals& totals, const at::Tensor& per_sample) const override {
    std::ranges::copy(count(per_sample), std::back_inserter(totals.statistics));
  }

  Metrics metrics(const Totals& totals) const override {
    const double counted = totals.statistic(metrics_.size());
    Metrics metrics = {{"loss", totals.loss()}};
    metrics.update(metrics_.values(totals.statistics, counted));
    if (totals.statistics.size() > metrics_.size() + 1)
      metrics.update(means_over_classes(ClassCounts(std::span(totals.statistics).subspan(metrics_.size() + 1))));
    if (const int64_t skipped = totals.samples - std::llround(counted); skipped > 0)
      metrics["skipped_samples"] = skipped;
    return metrics;
  }

 private:
  MetricSet metrics_;
};

}  // namespace

std::unique_ptr<Objective> make_class_objective(const ClassLossOptions& options, const Json& schema) {
  return std::make_unique<CountingClassObjective>(options, schema);
}

std::unique_ptr<Objective> make_class_objective(const ClassLossOptions& options,
                                                const std::vector<Choice<Metric>>& metrics, const Json& schema) {
  return std::make_unique<MeasuredClassObjective>(options, metrics, schema);
}

}  // namespace stoker
