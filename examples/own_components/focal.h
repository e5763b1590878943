#pragma once

#include <stoker/stoker.h>

/// A custom task. If your loss is not a mean over samples, derive from `stoker::Task` instead of using `Supervised`.
struct Focal {
  using Kind = stoker::Task;
  static constexpr auto kName = "focal";
  static constexpr auto kHelp = "Classification with the focal loss, which gives hard samples more weight";

  double gamma = 2;
  std::vector<stoker::Choice<stoker::Metric>> metrics;

  void describe(stoker::Fields& fields) {
    fields.add("gamma", gamma, "The exponent that reduces the weight of easy samples; 0 gives plain cross-entropy")
        .at_least(0);
    fields.add("metrics", metrics, "The metrics to report in addition to the loss");
  }

  std::unique_ptr<stoker::Task> build(const stoker::Task::Context& context) const {
    const auto loss = [power = gamma](const at::Tensor& logits, const at::Tensor& labels) {
      const at::Tensor log_likelihood = logits.log_softmax(1).gather(1, labels.unsqueeze(1));
      return -(1 - log_likelihood.exp()).pow(power) * log_likelihood;
    };
    return stoker::Supervised{loss, metrics}.build(context);
  }
};
