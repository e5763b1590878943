// The objective of any number of classes for each sample.
#include <cmath>

#include "stoker/kernels/precision.h"
#include "stoker/tasks/class_counts.h"
#include "stoker/tasks/objective.h"

namespace stoker {
namespace {

/// Its statistics are the number of samples that were not skipped, the number whose classes are all right, and those of
/// `ClassCounts`.
class MultiLabelObjective final : public Objective {
 public:
  MultiLabelObjective(const ClassifierOptions& options, const Json& schema)
      : names_(schema.at("classes")),
        weights_(class_weights_for(options, schema)),
        smoothing_(options.label_smoothing),
        threshold_(options.threshold) {}

  double denominator(const Batch& batch) const override {
    return PresentLabels(batch).present.sum().item<double>() * static_cast<double>(names_.size());
  }

  Scores score(const at::Tensor& outputs, const Batch& batch) const override {
    const at::Tensor logits = kernels::to_fp32(outputs);
    const auto [labels, present] = PresentLabels(batch);
    const at::Tensor targets = labels * (1 - smoothing_) + smoothing_ / 2;
    const at::Tensor positive = weights_.defined() ? targets * weights_ : targets;
    const Tensors on_device =
        move_to(at::stack({positive, 1 - targets, labels, at::ones_like(labels)}) * present, logits.options()).unbind();
    const at::Tensor loss = (on_device[0] * at::softplus(-logits) + on_device[1] * at::softplus(logits)).sum();

    const at::Tensor is_present = on_device[3] > 0;
    const at::Tensor is_label = on_device[2] > 0;
    const at::Tensor is_guess = logits.detach().sigmoid().ge(threshold_) & is_present;
    const at::Tensor is_exact = (is_guess.eq(is_label) & is_present).sum(1).eq(logits.size(1));
    return {{loss},
            at::cat({is_present.select(1, 0).sum(0, /*keepdim=*/true), is_exact.sum(0, /*keepdim=*/true),
                     ClassCounts::sums(is_guess, is_label)})};
  }

  Metrics metrics(const Totals& totals) const override {
    const ClassCounts counts(std::span(totals.statistics).subspan(std::min<size_t>(2, totals.statistics.size())));
    Metrics metrics = {{"loss", totals.loss()},
                       {"micro_f1", counts.total().f1()},
                       {"macro_f1", counts.macro_f1(/*over_all=*/true)},
                       {"balanced_accuracy", counts.binary_balanced_accuracy(totals.statistic(0))},
                       {"accuracy", totals.statistic(1) / std::max(1.0, totals.statistic(0))}};
    if (const int64_t skipped = totals.samples - std::llround(totals.statistic(0)); skipped > 0)
      metrics["skipped_samples"] = skipped;
    return metrics;
  }

  /// Returns [N, 2 × classes] with the labels and the probabilities.
  at::Tensor per_sample(const at::Tensor& logits, const Batch& batch) const override {
    return at::cat({batch["labels"].to(at::kFloat), logits.to(at::kFloat).sigmoid()}, 1);
  }

  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    const Tensors halves = per_sample.chunk(2, 1);
    const at::Tensor is_label = halves[0] > 0;
    const at::Tensor is_guess = halves[1].ge(threshold_) & ~halves[0].isnan();
    Json result = {{"figures", ClassCounts(ClassCounts::sums(is_guess, is_label)).figures(names_)},
                   {"mistakes", Json::array()}};
    const auto listed = [&](const at::Tensor& flags) {
      return flags.any().item<bool>() ? fmt::format("{}", fmt::join(names_of_flags(flags), ", ")) : "(none)";
    };
    for (const int64_t sample :
         worst_samples(((halves[0] - halves[1]).abs().nan_to_num() * is_guess.ne(is_label)).sum(1))) {
      result["mistakes"].push_back({{"sample", sample},
                                    {"expected", listed(is_label[sample])},
                                    {"guessed", listed(is_guess[sample])},
                                    {"preview", dataset.preview(sample)}});
    }
    return result;
  }

  std::vector<Json> predictions(const at::Tensor& logits, const PredictOptions& options) const override {
    const auto [probabilities, order] =
        logits.cpu().to(at::kDouble).sigmoid().sort(/*stable=*/true, 1, /*descending=*/true);
    std::vector<Json> results;
    for (int64_t sample = 0; sample < order.size(0); ++sample) {
      Json& result = results.emplace_back(Json{{"labels", Json::array()}, {"probabilities", Json::object()}});
      const std::vector<double> own = to_doubles(probabilities[sample]);
      for (size_t k = 0; const int64_t number : whole_numbers(to_doubles(order[sample]))) {
        const std::string& name = names_.at(static_cast<size_t>(number));
        if (own[k] >= threshold_) result["labels"].push_back(name);
        result["probabilities"][name] = own[k];
        if (options.top_k > 1 && std::cmp_less(k, options.top_k))
          result["top"].push_back({{"label", name}, {"probability", own[k]}});
        ++k;
      }
    }
    return results;
  }

 private:
  std::vector<std::string> names_of_flags(const at::Tensor& flags) const {
    std::vector<std::string> names;
    for (const double number : to_doubles(flags.nonzero())) names.push_back(names_.at(static_cast<size_t>(number)));
    return names;
  }

  std::vector<std::string> names_;
  at::Tensor weights_;
  double smoothing_;
  double threshold_;
};

}  // namespace

std::unique_ptr<Objective> make_multi_label_objective(const ClassifierOptions& options, const Json& schema) {
  expect_target(schema, Target::kClasses, "image_table or text_table");
  return std::make_unique<MultiLabelObjective>(options, schema);
}

}  // namespace stoker
