#pragma once

#include <stoker/stoker.h>

/// A custom metric. `sums` returns values that Stoker adds up over micro-batches and ranks, and `values` turns the
/// totals into the reported numbers.
struct Confidence : stoker::Metric {
  using Kind = stoker::Metric;
  static constexpr auto kName = "confidence";
  static constexpr auto kHelp = "The mean probability of the predicted class";

  void describe(stoker::Fields& /*fields*/) {}
  static std::unique_ptr<Metric> build(const Context& /*context*/) { return std::make_unique<Confidence>(); }

  at::Tensor sums(const at::Tensor& logits, const at::Tensor& /*labels*/) const override {
    return logits.softmax(1).amax(1).sum();
  }
  stoker::Metrics values(std::span<const double> sums, double samples) const override {
    return {{kName, sums[0] / samples}};
  }
};
