#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/config/options.h"

namespace stoker {

/// A JSON object that maps metric names to numbers, such as `{"loss": 0.31, "accuracy": 0.89}`.
using Metrics = Json;

enum class Mode : uint8_t { kMin, kMax };

inline std::vector<std::string> names_of(Mode /*unused*/) { return {"min", "max"}; }

/// Returns the default direction for a metric. Losses, errors and costs are minimised, and anything else maximised.
Mode default_mode(const std::string& metric);

/// Options that select an evaluation metric to monitor, and say what counts as an improvement.
struct WatchOptions {
  static constexpr auto kShorthand = "metric";

  std::string metric = "loss";
  std::optional<Mode> mode;
  double min_delta = 0;

  void describe(Fields& fields);
  void complete();
};

/// Tracks the best value of one evaluation metric so far.
class Watch {
 public:
  /// `available` lists the metrics that evaluations will report. It is empty if the run has no evaluations.
  Watch(WatchOptions options, const std::vector<std::string>& available);

  /// Records an evaluation, and returns whether it is the best so far. A value that is not finite is never the best.
  bool observe(const Metrics& metrics, int64_t step);

  /// Returns whether this evaluation ties the best value and has a lower loss. If so, it becomes the best.
  bool break_tie(const Metrics& metrics, int64_t step);

  const std::string& metric() const { return options_.metric; }
  /// Returns the metric and its direction, such as "loss:min". Watches that monitor the same thing have the same key.
  std::string key() const;
  /// Returns the number of evaluations since the last improvement.
  int64_t stale() const { return stale_; }
  /// Resets the number of evaluations since the last improvement to 0.
  void reset_stale_count() { stale_ = 0; }
  /// Returns whether there is a best value, or an evaluation that counts as stale.
  bool has_observed() const { return best_ || stale_ > 0; }
  /// Returns a description of the best value, such as "loss 0.2513 at step 938".
  std::string best() const;

  Json state() const;
  void restore(const Json& state);

 private:
  WatchOptions options_;
  std::optional<double> best_;
  std::optional<double> best_loss_;
  int64_t best_step_ = 0;
  int64_t stale_ = 0;
};

/// Returns the metrics as one line for the log, such as "loss 0.3107  accuracy 0.8912". Integers are left out.
std::string format_metrics(const Metrics& metrics);

}  // namespace stoker
