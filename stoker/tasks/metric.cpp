#include "stoker/tasks/metric.h"

#include <cmath>

#include "stoker/kernels/ops.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/tensors.h"

namespace stoker {
namespace {

class TopAccuracy final : public Metric {
 public:
  TopAccuracy(std::string name, int64_t guesses) : name_(std::move(name)), guesses_(guesses) {}

  at::Tensor sums(const at::Tensor& output, const at::Tensor& target) const override {
    const at::Tensor ranks = kernels::cross_entropy(output, kernels::hard_labels(target), 0).ranks;
    return ranks.lt(std::min(guesses_, output.size(1))).sum(0);
  }

  Metrics values(std::span<const double> sums, double samples) const override {
    Metrics metrics = {{name_, sums[0] / std::max(samples, 1.0)}};
    if (guesses_ == 1) metrics["correct"] = std::llround(sums[0]);
    return metrics;
  }

 private:
  std::string name_;
  int64_t guesses_;
};

}  // namespace

at::Tensor sum_over_samples(const Criterion& criterion, const at::Tensor& output, const at::Tensor& target) {
  const int64_t samples = target.size(0);
  if (samples == 0) return kernels::to_fp32(output).sum();  // The mean of an empty batch would be NaN.
  const at::Tensor values = criterion(output, target);
  return (values.is_floating_point() ? kernels::to_fp32(values) : values.to(at::kDouble)).mean() * samples;
}

at::Tensor MeanMetric::sums(const at::Tensor& output, const at::Tensor& target) const {
  return sum_over_samples(criterion_, output, target);
}

Metrics MeanMetric::values(std::span<const double> sums, double samples) const {
  return {{name_, sums[0] / std::max(samples, 1.0)}};
}

std::unique_ptr<Metric> Accuracy::build(const Metric::Context& /*context*/) {
  return std::make_unique<TopAccuracy>(kName, 1);
}

std::unique_ptr<Metric> Top5Accuracy::build(const Metric::Context& /*context*/) {
  return std::make_unique<TopAccuracy>(kName, 5);
}

MetricSet::MetricSet(const std::vector<Choice<Metric>>& choices, const Json& schema) {
  for (const Choice<Metric>& choice : choices)
    size_ += static_cast<size_t>(metrics_.emplace_back(choice.build({schema}))->size());
}

at::Tensor MetricSet::sums(const at::Tensor& output, const at::Tensor& target, const at::Tensor& more) const {
  const at::Tensor plain = kernels::to_fp32(output.detach());
  Tensors parts;
  for (const auto& metric : metrics_) {
    parts.push_back(metric->sums(plain, target).to(at::kDouble).reshape(-1));
    if (parts.back().numel() != metric->size())
      throw Error("a metric must give as many sums as its size(), {}; got {}", metric->size(), parts.back().numel());
  }
  if (more.defined()) parts.push_back(more.to(at::kDouble).reshape(-1));
  return parts.empty() ? at::Tensor() : at::cat(parts);
}

Metrics MetricSet::values(std::vector<double> sums, double samples) const {
  sums.resize(size_);
  Metrics metrics = Metrics::object();
  std::span<const double> rest = sums;
  for (const auto& metric : metrics_) {
    const auto size = static_cast<size_t>(metric->size());
    metrics.update(metric->values(rest.first(size), samples));
    rest = rest.subspan(size);
  }
  return metrics;
}

}  // namespace stoker
