#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/base/json.h"

/// From a run's files to tables and a page.
namespace stoker::report {

inline constexpr auto kMetricsFile = "metrics.jsonl";
inline constexpr auto kReviewFile = "review.json";

/// Calls `visit` with each line of a run's metrics, if it has any. An unfinished last line is left out.
void for_each_line(const fs::path& run, const std::function<void(const Json&)>& visit);

/// A series of any length in bounded memory. Neighbours are merged whenever it grows past twice `points`: positions
/// take the later value, bytes the higher, and anything else the mean.
class Curve {
 public:
  explicit Curve(size_t points) : points_(points) {}

  void add(const Json& line, const std::vector<std::string>& fields);
  /// A list of values for each field.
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

/// Sorts results best first: by the score, then by the lower loss, and with a score that is NaN last.
inline std::pair<double, double> ranking_key(double score, bool lower_is_better, double loss) {
  return {std::isnan(score) ? HUGE_VAL : score * (lower_is_better ? 1 : -1), std::isnan(loss) ? HUGE_VAL : loss};
}

/// What a run's metrics come to.
struct RunLog {
  /// `points` bounds the curves.
  RunLog(const fs::path& run, size_t points);

  std::vector<std::string> metrics;  ///< The task's.
  std::string best_checkpoint;       ///< The name of the one that `outcome` is about, if the run keeps one.
  int64_t step = 0;                  ///< The step that `outcome` is about.
  Json review;                       ///< Of that step's evaluation; see `Task::review`. May be null.
  /// The metrics of the best checkpoint, or else of the last evaluation, or else of the last epoch; then `kCosts` of
  /// all training.
  Json outcome = Json::object();
  Json time_split = Json::object();
  Curve steps;
  Curve epochs;
  Curve evaluations;

  static constexpr std::array kCosts{"seconds", "samples_per_second", "peak_memory_bytes", "peak_resident_bytes",
                                     "cpu_utilization"};
};

}  // namespace stoker::report
