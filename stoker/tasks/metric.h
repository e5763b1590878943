#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <span>

#include "stoker/config/registry.h"
#include "stoker/config/watch.h"

namespace stoker {

/// A value that a task reports next to its loss, such as accuracy. It is computed from sums over samples, so it does
/// not depend on how batches are split into micro-batches or across ranks.
class Metric {
 public:
  static constexpr std::string_view kKind = "metric";
  struct Context {
    const Json& schema;  ///< See `DataSource::schema`.
  };

  virtual ~Metric() = default;

  /// Returns the number of sums that the metric needs.
  virtual int64_t size() const { return 1; }
  /// Returns the `size()` sums for a batch, given the model's `output` [N, ...] and the `target` [N, ...]. A skipped
  /// sample has a negative label.
  virtual at::Tensor sums(const at::Tensor& output, const at::Tensor& target) const = 0;
  /// Returns the metric's values by name, given the sums over `samples` samples. `samples` may be 0.
  virtual Metrics values(std::span<const double> sums, double samples) const = 0;
};

/// A function that compares a model's output with the target. It returns either the mean over the samples, as
/// LibTorch's losses do, or a tensor with one or more values for each sample, which is then averaged.
using Criterion = std::function<at::Tensor(const at::Tensor& output, const at::Tensor& target)>;

/// Returns the criterion's mean multiplied by the number of samples, as a scalar. It is 0 for an empty batch.
at::Tensor sum_over_samples(const Criterion& criterion, const at::Tensor& output, const at::Tensor& target);

/// A metric that reports the mean of a criterion under a given name.
class MeanMetric final : public Metric {
 public:
  using Kind = Metric;
  static constexpr auto kName = "mean";
  static constexpr auto kHelp = "The mean over the samples of a function that the program provides";

  MeanMetric() = default;
  MeanMetric(std::string name, Criterion criterion) : name_(std::move(name)), criterion_(std::move(criterion)) {}

  std::string_view registered_name() const { return name_; }
  void describe(Fields& /*fields*/) {}
  std::unique_ptr<Metric> build(const Context& /*context*/) const { return std::make_unique<MeanMetric>(*this); }

  at::Tensor sums(const at::Tensor& output, const at::Tensor& target) const override;
  Metrics values(std::span<const double> sums, double samples) const override;

 private:
  std::string name_;
  Criterion criterion_;
};

/// Top-1 accuracy for logits [N, classes]. Labels are class indices [N], or class probabilities [N, classes], in which
/// case the most probable class is the label.
struct Accuracy {
  using Kind = Metric;
  static constexpr auto kName = "accuracy";
  static constexpr auto kHelp =
      "The fraction of samples whose top prediction is the label. Their count is reported as correct";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Metric> build(const Metric::Context& context);
};

/// Top-5 accuracy, for the same logits and labels as `Accuracy`.
struct Top5Accuracy {
  using Kind = Metric;
  static constexpr auto kName = "top5_accuracy";
  static constexpr auto kHelp = "The fraction of samples whose label is among the top five predictions";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Metric> build(const Metric::Context& context);
};

/// The metrics of a task, with all their sums concatenated in one vector.
class MetricSet {
 public:
  MetricSet() = default;
  MetricSet(const std::vector<Choice<Metric>>& choices, const Json& schema);

  /// Returns a float64 vector with the sums of all metrics, followed by the elements of `more`. It is undefined if
  /// there are neither.
  at::Tensor sums(const at::Tensor& output, const at::Tensor& target, const at::Tensor& more = {}) const;
  /// Returns the values of all metrics by name. `sums` may be empty if no batch has been added yet.
  Metrics values(std::vector<double> sums, double samples) const;
  /// Returns the number of sums that the metrics have together, which is the index at which `more` starts.
  size_t size() const { return size_; }

 private:
  std::vector<std::shared_ptr<const Metric>> metrics_;
  size_t size_ = 0;
};

}  // namespace stoker
