#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <span>

#include "stoker/base/registry.h"
#include "stoker/base/watch.h"

namespace stoker {

/// A figure that a task reports beside its loss. It is made of sums over samples, so that it does not depend on how
/// batches are divided.
class Metric {
 public:
  static constexpr std::string_view kKind = "metric";
  struct Context {
    const Json& schema;  ///< See `DataSource::schema`.
  };

  virtual ~Metric() = default;

  /// How many sums there are.
  virtual int64_t size() const { return 1; }
  /// Of some samples. One that is skipped has a label below 0.
  virtual at::Tensor sums(const at::Tensor& output, const at::Tensor& target) const = 0;
  /// Named figures, from the sums of any number of samples, or of none.
  virtual Metrics values(std::span<const double> sums, double samples) const = 0;
};

/// Compares a model's output with the target. It gives the mean over the samples, as LibTorch's losses do, or a tensor
/// with a value or more for each sample, whose mean is then taken.
using Criterion = std::function<at::Tensor(const at::Tensor& output, const at::Tensor& target)>;

/// That mean, times the number of samples.
at::Tensor sum_over_samples(const Criterion& criterion, const at::Tensor& output, const at::Tensor& target);

/// The mean of a criterion, under a name of your choice.
class MeanMetric final : public Metric {
 public:
  using Kind = Metric;
  static constexpr auto kName = "mean";
  static constexpr auto kHelp = "A mean over the samples";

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

/// For logits, and labels that are numbers of classes or rows of their shares, of which the largest counts.
struct Accuracy {
  using Kind = Metric;
  static constexpr auto kName = "accuracy";
  static constexpr auto kHelp = "The share of samples whose first guess is right; their number is correct";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Metric> build(const Metric::Context& context);
};

struct Top5Accuracy {
  using Kind = Metric;
  static constexpr auto kName = "top5_accuracy";
  static constexpr auto kHelp = "The share of samples with the right class among the first five guesses";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Metric> build(const Metric::Context& context);
};

/// The metrics of a task, with all their sums in one vector.
class MetricSet {
 public:
  MetricSet() = default;
  MetricSet(const std::vector<Choice<Metric>>& choices, const Json& schema);

  /// Those of the metrics, and then `more`, in float64.
  at::Tensor sums(const at::Tensor& output, const at::Tensor& target, const at::Tensor& more = {}) const;
  /// `sums` may be empty, before anything was added.
  Metrics values(std::vector<double> sums, double samples) const;
  /// Where `more` starts.
  size_t size() const { return size_; }

 private:
  std::vector<std::shared_ptr<const Metric>> metrics_;
  size_t size_ = 0;
};

}  // namespace stoker
