#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/options.h"

namespace stoker {

/// Numbers by name: `{"loss": 0.31, "accuracy": 0.89}`.
using Metrics = Json;

enum class Mode : uint8_t { kMin, kMax };

inline std::vector<std::string> names_of(Mode /*unused*/) { return {"min", "max"}; }

/// Losses, errors and costs are minimised, and anything else maximised.
Mode usual_mode(const std::string& metric);

/// An evaluation metric to follow, and what counts as getting better.
struct WatchOptions {
  static constexpr auto kShorthand = "metric";

  std::string metric = "loss";
  std::optional<Mode> mode;
  double min_delta = 0;

  void describe(Fields& fields);
  void complete();
};

/// The best value of one metric so far.
class Watch {
 public:
  /// `available` are the metrics that evaluations will report; empty if the run has no evaluations.
  Watch(WatchOptions options, const std::vector<std::string>& available);

  /// Whether this evaluation is the best yet. A value that is not finite never is.
  bool observe(const Metrics& metrics, int64_t step);

  /// Whether this evaluation equals the best value and has a lower loss. If so, it becomes the best.
  bool break_tie(const Metrics& metrics, int64_t step);

  const std::string& metric() const { return options_.metric; }
  /// The same for two watches that follow the same thing: "loss:min".
  std::string key() const;
  /// Evaluations since the last gain.
  int64_t stale() const { return stale_; }
  void forgive() { stale_ = 0; }
  /// "loss 0.2513 at step 938".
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

/// "loss 0.3107  accuracy 0.8912".
std::string format_metrics(const Metrics& metrics);

}  // namespace stoker
