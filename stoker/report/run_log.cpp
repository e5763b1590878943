#include "stoker/report/run_log.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>

#include "stoker/base/error.h"
#include "stoker/report/best_checkpoint.h"

namespace stoker::report {
namespace {

double number(const Json& line, const std::string& field) {
  const auto found = line.find(field);
  return found != line.end() && found->is_number() ? found->get<double>() : std::nan("");
}

/// Returns the task's metrics in a line, which come after `epoch` and before the trainer's own fields. Integer counts
/// are left out, because they get no curve.
std::vector<std::string> metrics_of(const Json& line) {
  std::vector<std::string> names;
  bool has_begun = false;
  for (const auto& [field, value] : line.items()) {
    if (field == "lr" || field == "elapsed") break;
    if (has_begun && !value.is_number_integer()) names.push_back(field);
    has_begun = has_begun || field == "epoch";
  }
  return names;
}

/// Collects the metrics from the first line of each split, because some, such as BLEU, appear only in evaluations.
std::vector<std::string> metrics_in(const fs::path& run) {
  std::vector<std::string> names;
  std::set<std::string> splits;
  for_each_line(run, [&](const Json& line) {
    if (!splits.insert(line["split"].get<std::string>()).second) return;
    for (const std::string& name : metrics_of(line)) {
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
  });
  return names;
}

/// Returns a JSON file's object, or an empty one if the file is absent or damaged.
Json object_in(const fs::path& file) {
  const Json object = fs::exists(file) ? parse_json(read_file(file, 1'000'000'000)) : Json();
  return object.is_object() ? object : Json::object();
}

/// Sums the costs in lines of metrics. The lines that are added must cover each training step exactly once.
struct Costs {
  void add(const Json& line) {
    for (const auto& [field, value] : line.items()) {
      if (!value.is_number()) continue;
      double& total = totals[field];
      const double weight = field.ends_with("_utilization") ? number(line, "seconds") : 1;
      total = field.ends_with("_bytes") ? std::max(total, value.get<double>()) : total + weight * value.get<double>();
    }
  }

  std::map<std::string, double> totals;
};

}  // namespace

void for_each_line(const fs::path& run, const std::function<void(const Json&)>& visit) {
  std::ifstream file(run / kMetricsFile);
  std::string text;
  for (int64_t number = 1; std::getline(file, text); ++number) {
    if (text.find_first_not_of(" \r") == std::string::npos) continue;
    const Json line = parse_json(text);
    if (line.is_object() && line.contains("split") && line["split"].is_string()) {
      visit(line);
    } else if (!file.eof()) {
      throw InputError("{}:{}: this is not a line of metrics; restore the file, or remove the line",
                       (run / kMetricsFile).string(), number);
    }
  }
}

void Curve::add(const Json& line, const std::vector<std::string>& fields) {
  if (series_.empty()) fields_ = fields;
  Point point{.lines = 1};
  for (const std::string& field : fields_) point.values.push_back(number(line, field));
  if (!series_.empty() && series_.back().lines < lines_per_point_) {
    merge(series_.back(), point);
    return;
  }

  if (series_.size() == 2 * points_) {
    for (size_t i = 0; i < points_; ++i) {
      series_[i] = Point(series_[2 * i]);
      merge(series_[i], series_[2 * i + 1]);
    }
    series_.resize(points_);
    lines_per_point_ *= 2;
  }
  series_.push_back(std::move(point));
}

void Curve::merge(Point& into, const Point& later) const {
  into.lines += later.lines;
  for (size_t i = 0; i < fields_.size(); ++i) {
    double& value = into.values[i];
    if (fields_[i] == "step" || fields_[i] == "elapsed") {
      value = later.values[i];
    } else if (fields_[i].ends_with("_bytes")) {
      value = std::max(value, later.values[i]);
    } else {
      value += (later.values[i] - value) * later.lines / into.lines;
    }
  }
}

Json Curve::json() const {
  Json columns = Json::object();
  for (size_t i = 0; i < fields_.size(); ++i) {
    Json& column = columns[fields_[i]];
    for (const Point& point : series_) {
      // Five significant digits give the same plot in a third of the bytes.
      const double value = point.values[i];
      column.push_back(fields_[i] == "step" ? value : std::strtod(fmt::format("{:.5g}", value).c_str(), nullptr));
    }
  }
  return columns;
}

RunLog::RunLog(const fs::path& run, size_t points) : steps(points), epochs(points), evaluations(points) {
  std::vector<std::string> fields = metrics = metrics_in(run);
  fields.insert(fields.end(), {"step", "elapsed", "lr", "samples_per_second", "peak_memory_bytes"});
  const std::optional<fs::path> best = find_best_checkpoint(run);
  const Json best_state = best ? object_in(*best / "state.json") : Json::object();
  if (best) best_checkpoint = best->filename();
  Json best_evaluation;
  Json last_evaluation;
  Json last_training;
  Costs whole_epochs;
  Costs costs;  // This covers the whole epochs and the steps after them.
  for_each_line(run, [&](const Json& line) {
    if (line["split"] == "eval") {
      evaluations.add(last_evaluation = line, fields);
      if (line.value("step", Json()) == best_state.value("step", Json(-1))) best_evaluation = line;
    } else if (line.value("scope", Json()) == "epoch") {
      epochs.add(last_training = line, fields);
      whole_epochs.add(line);
      costs = whole_epochs;
    } else {
      steps.add(last_training = line, fields);
      costs.add(line);
    }
  });

  // The checkpoint's own record takes priority, because a resume may have removed its step's line from the log.
  if (best_state.contains("evaluation")) best_evaluation = best_state["evaluation"];
  latest = last_evaluation.is_null() ? last_training : last_evaluation;
  const Json& result = best ? best_evaluation : latest;
  for (const std::string& metric : metrics) outcome[metric] = number(result, metric);
  if (result.contains("step") && result["step"].is_number_integer()) step = result["step"];
  review = result.contains("review") ? result["review"] : object_in(run / kReviewFile);
  if (!result.contains("review") && review.value("step", Json()) != step) review = nullptr;

  if (costs.totals.empty()) return;
  auto& totals = costs.totals;
  totals["samples_per_second"] = totals["samples"] / totals["seconds"];
  totals["cpu_utilization"] /= totals["seconds"];
  for (const char* cost : kCosts) outcome[cost] = totals[cost];
  for (const std::string part : {"data", "forward", "backward", "communication", "optimizer"})
    time_split[part] = totals[part + "_seconds"];
}

}  // namespace stoker::report
