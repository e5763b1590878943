#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/base/json.h"

/// This namespace turns the files of runs into tables and an HTML page.
namespace stoker::report {

inline constexpr auto kMetricsFile = "metrics.jsonl";
inline constexpr auto kReviewFile = "review.json";

/// Calls `visit` with each line of a run's `metrics.jsonl`, if that exists. An incomplete last line is skipped.
void for_each_line(const fs::path& run, const std::function<void(const Json&)>& visit);

/// A series of any length, downsampled to fit in bounded memory. Adjacent points are merged whenever there are more
/// than twice `points`. A merged point has the later `step` and `elapsed`, the maximum of each `*_bytes` field, and the
/// mean of any other field.
class Curve {
 public:
  explicit Curve(size_t points) : points_(points) {}

  void add(const Json& line, const std::vector<std::string>& fields);
  /// Returns an object that maps each field to its list of values.
  Json json() const;

 private:
  struct Point {
    std::vector<double> values;
    double lines = 0;
  };

  void merge(Point& into, const Point& later) const;

  size_t points_;
  double lines_per_point_ = 1;
  std::vector<std::string> fields_;
  std::vector<Point> series_;
};

/// Returns a key that sorts results best first: by score, then by the lower loss. A NaN score sorts last.
inline std::pair<double, double> ranking_key(double score, bool lower_is_better, double loss) {
  return {std::isnan(score) ? HUGE_VAL : score * (lower_is_better ? 1 : -1), std::isnan(loss) ? HUGE_VAL : loss};
}

/// A summary of a run's metrics: its result, its costs and its curves.
struct RunLog {
  /// Reads the run's folder. Each curve keeps at most twice `points` points.
  RunLog(const fs::path& run, size_t points);

  std::vector<std::string> metrics;  ///< The names of the task's metrics.
  /// The name of the checkpoint that `outcome` describes, if the run has a best one.
  std::string best_checkpoint;
  int64_t step = 0;  ///< The step that `outcome` describes.
  Json review;       ///< The result of `TaskEvaluator::review` for that step's evaluation, or null.
  /// The metrics of the best checkpoint, or else of the last evaluation, or else of the last epoch. They are followed
  /// by the `kCosts` of the whole training.
  Json outcome = Json::object();
  Json latest;  ///< The line of the last evaluation, or else the last line of training, or null.
  /// The total seconds of each phase: data, forward, backward, communication and optimizer.
  Json time_split = Json::object();
  Curve steps;
  Curve epochs;
  Curve evaluations;

  static constexpr std::array kCosts{"seconds", "samples_per_second", "peak_memory_bytes", "peak_resident_bytes",
                                     "cpu_utilization"};
};

}  // namespace stoker::report
