#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/watch.h"
#include "stoker/data/dataset.h"
#include "stoker/models/model.h"

namespace stoker {

/// What a task makes of the model's outputs for some samples. Everything is a sum, never a mean, so that the
/// parts of a batch add up exactly to the whole.
struct Scores {
  Tensors losses;         ///< A scalar for each loss term.
  at::Tensor statistics;  ///< A vector for the task's metrics, such as hits. May be undefined.
  at::Tensor findings;    ///< In an evaluation, a row of float32 numbers for each sample. May be undefined.
};

/// Scores added up over any number of batches.
struct Totals {
  int64_t samples = 0;
  std::vector<double> losses;
  std::vector<double> denominators;
  std::vector<double> statistics;

  Totals& operator+=(const Totals& other);
  /// `sum` over a loss term's denominator; 0 if that is.
  double mean_of(double sum, size_t term) const;
  double term(size_t index) const { return mean_of(index < losses.size() ? losses[index] : 0, index); }
  /// The sum of the terms' means. A term with nothing to divide by adds nothing.
  double loss() const;
  /// 0 before anything was added.
  double statistic(size_t index) const { return index < statistics.size() ? statistics[index] : 0; }

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Totals, samples, losses, denominators, statistics)
};

/// Joins a model to its data. The steps are separate so that an engine can run them at different times or places.
class Task {
 public:
  static constexpr std::string_view kKind = "task";
  struct Context {
    const Json& schema;            ///< See `DataSource::schema`.
    kernels::Division vocabulary;  ///< The model's.
  };

  virtual ~Task() = default;

  /// What each loss term is a mean over: samples, tokens, masked slots. Known from the batch alone.
  virtual std::vector<double> denominators(const Batch& batch) const = 0;
  virtual Tensors inputs(const Batch& batch) const = 0;
  virtual Scores score(const Tensors& outputs, const Batch& batch) const = 0;

  virtual Metrics metrics(const Totals& totals) const { return {{"loss", totals.loss()}}; }
  /// Those that an evaluation reports.
  std::vector<std::string> metric_names() const;

  /// In an evaluation, adds to `scores` what training has no time for: findings, and more statistics.
  virtual void examine(const Tensors& /*outputs*/, const Batch& /*batch*/, Scores& /*scores*/) const {}
  /// In an evaluation, further scores that come from letting the model write. All ranks with a part of it take part.
  virtual Scores exercise(const Model& /*model*/, const Batch& /*batch*/) const { return {}; }
  /// The totals of an evaluation of nothing, for which `metrics` gives every name.
  virtual Totals empty_evaluation() const { return {}; }

  /// What the report shows besides the metrics, from the findings for all of `dataset`, in its order.
  virtual Json review(const at::Tensor& /*findings*/, const Dataset& /*dataset*/) const { return nullptr; }

  struct Query {
    std::string text;
    std::string place;  ///< "FILE:LINE", for messages.
  };

  struct Asking {
    int64_t top_k = 1;
    std::optional<int64_t> beam;
    std::optional<double> length_penalty;
  };

  /// An object for each query. A classifier's has `label` and `probability`, and if `top_k` is above 1, as many under
  /// `top`. A translation has `text` and `score`.
  virtual std::vector<Json> predict(const Model& model, std::span<const Query> queries, const Asking& asking) const;
  /// The same for pictures, from what the model made of them.
  virtual std::vector<Json> interpret(const Tensors& outputs, const Asking& asking) const;

  /// What Python needs beside the weights, by file name. `recipe` has every option of the run.
  virtual std::map<std::string, std::string> export_files(const Json& /*recipe*/) const { return {}; }
};

}  // namespace stoker
