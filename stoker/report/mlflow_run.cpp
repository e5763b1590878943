#include "stoker/report/mlflow_run.h"

#include <chrono>
#include <fstream>

#include "stoker/base/version.h"
#include "stoker/report/run_log.h"
#include "stoker/report/settings.h"

namespace stoker::report {
namespace {

constexpr size_t kMaxMetricsPerRequest = 1000;
constexpr size_t kMaxSettingsPerRequest = 100;

int64_t milliseconds_now() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

/// MLflow refuses longer values.
Json key_and_value(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", fmt::format("{:.5000}", value)}};
}

}  // namespace

MlflowRun::MlflowRun(const MlflowClient& client, const Description& run)
    : client_(client), metrics_file_(run.folder / kMetricsFile) {
  const std::string experiment = client.experiment_id(run.experiment);
  const Json found = client.post("runs/search", {{"experiment_ids", Json::array({experiment})},
                                                 {"filter", fmt::format("tags.`stoker.id` = '{}'", run.id)}});
  const Json known = found.contains("runs")
                         ? found["runs"].at(0)
                         : client
                               .post("runs/create", {{"experiment_id", experiment},
                                                     {"run_name", run.name},
                                                     {"start_time", milliseconds_now()},
                                                     {"tags", Json::array({key_and_value("stoker.id", run.id)})}})
                               .at("run");
  run_id_ = known.at("info").at("run_id");
  const Json data = known.value("data", Json::object());
  for (const Json& metric : data.value("metrics", Json::array()))
    last_steps_[metric.at("key")] = metric.value("step", int64_t{0});
  set_status("RUNNING");
  send_settings(run, data.value("params", Json::array()));
}

void MlflowRun::send_settings(const Description& run, const Json& known_parameters) const {
  std::vector<Json> tags{key_and_value("stoker.version", std::string(version())),
                         key_and_value("stoker.folder", fs::absolute(run.folder))};
  for (const auto& [key, value] : run.tags) tags.push_back(key_and_value(key, value));
  std::vector<Json> parameters;
  const Json settings = settings_of(run.folder);
  for (const auto& [key, value] : settings.items()) {
    if (key.starts_with("hooks")) continue;
    const Json parameter = key_and_value(key, value);
    const auto known =
        std::ranges::find(known_parameters, key, [](const Json& other) { return other.value("key", ""); });
    if (known == known_parameters.end()) {
      parameters.push_back(parameter);
    } else if (known->value("value", Json("")) != parameter["value"]) {
      tags.push_back(key_and_value("changed." + key, value));  // MLflow does not let a parameter change.
    }
  }
  send_items("params", parameters);
  send_items("tags", tags);
}

void MlflowRun::send_metrics() {
  std::ifstream file(metrics_file_);
  file.seekg(offset_);
  std::vector<Json> metrics;
  for (std::string text; std::getline(file, text) && !file.eof(); offset_ = file.tellg()) {
    const Json line = parse_json(text);
    if (!line.is_object()) continue;
    const std::string prefix = line.value("scope", "") == "epoch" ? "epoch" : line.value("split", "");
    const int64_t step = line.value("step", int64_t{0});
    for (const auto& [field, value] : line.items()) {
      if (!value.is_number() || field == "step") continue;
      int64_t& last_step = last_steps_.try_emplace(fmt::format("{}/{}", prefix, field), -1).first->second;
      if (step <= last_step) continue;
      last_step = step;
      metrics.push_back({{"key", fmt::format("{}/{}", prefix, field)},
                         {"value", value},
                         {"step", step},
                         {"timestamp", milliseconds_now()}});
    }
    if (metrics.size() >= 10 * kMaxMetricsPerRequest) send_items("metrics", std::exchange(metrics, {}));
  }
  send_items("metrics", metrics);
}

void MlflowRun::set_status(const std::string& status) const {
  Json update = {{"run_id", run_id_}, {"status", status}};
  if (status != "RUNNING") update["end_time"] = milliseconds_now();
  client_.post("runs/update", update);
}

void MlflowRun::send_items(const std::string& kind, const std::vector<Json>& items) const {
  const size_t most = kind == "metrics" ? kMaxMetricsPerRequest : kMaxSettingsPerRequest;
  for (std::span<const Json> rest = items; !rest.empty();) {
    const std::span<const Json> some = rest.first(std::min(most, rest.size()));
    client_.post("runs/log-batch", {{"run_id", run_id_}, {kind, std::vector(some.begin(), some.end())}});
    rest = rest.subspan(some.size());
  }
}

}  // namespace stoker::report
