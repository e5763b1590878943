#pragma once

#include <string_view>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/config/watch.h"
#include "stoker/data/dataset.h"

namespace stoker {

/// What a task computes from the model's outputs for some samples. Everything is a sum and never a mean, so that the
/// micro-batches of a batch add up exactly to the whole.
struct Scores {
  Tensors losses;  ///< A scalar for each loss term.
  at::Tensor
      statistics;  ///< A vector of sums for the task's metrics, such as correct predictions. It may be undefined.
  at::Tensor per_sample;  ///< In an evaluation, float32 [N, K] with a row for each sample. It may be undefined.
};

/// Scores that have been read back and added up, over any number of batches.
struct Totals {
  int64_t samples = 0;
  std::vector<double> losses;
  std::vector<double> denominators;
  std::vector<double> statistics;

  Totals& operator+=(const Totals& other);
  /// Divides `sum` by the denominator of a loss term. It returns 0 if that denominator is 0.
  double mean_of(double sum, size_t term) const;
  /// Returns the mean of one loss term.
  double term(size_t index) const { return mean_of(index < losses.size() ? losses[index] : 0, index); }
  /// Returns the sum of the terms' means. A term whose denominator is 0 adds nothing.
  double loss() const;
  /// Returns one entry of `statistics`, or 0 if nothing has been added yet.
  double statistic(size_t index) const { return index < statistics.size() ? statistics[index] : 0; }

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Totals, samples, losses, denominators, statistics)
};

/// Connects a model to its data: it says what the model gets, and how its outputs are scored. The steps are separate
/// functions so that the engine can run them at different times and on different ranks.
///
/// A built-in task may also implement `TaskEvaluator`, and `TextPredictor` or `ImagePostprocessor`.
class Task {
 public:
  static constexpr std::string_view kKind = "task";

  /// What a task's `build` function gets.
  struct Context {
    const Json& schema;  ///< Describes the data; see `DataSource::schema`.
    /// Whether only adapters are trained, so that the model without them is the one that training started from.
    bool trains_only_adapters = true;
  };

  virtual ~Task() = default;

  /// Returns the count that each loss term is a mean over, such as the samples or the tokens of `batch`.
  virtual std::vector<double> denominators(const Batch& batch) const = 0;
  /// Returns the model's inputs. Every pipeline stage calls this, so it must be a pure function of the batch.
  virtual Tensors inputs(const Batch& batch) const = 0;
  /// Returns the loss sums and the statistics for the model's `outputs` on `batch`.
  virtual Scores score(const Tensors& outputs, const Batch& batch) const = 0;
  /// Turns totals into the named figures that the run reports.
  virtual Metrics metrics(const Totals& totals) const { return {{"loss", totals.loss()}}; }
};

}  // namespace stoker
