#pragma once

#include <map>
#include <string>

#include "stoker/base/files.h"
#include "stoker/formats/mlflow_client.h"

namespace stoker::report {

/// The copy of a run on an MLflow server. It sends what the run's files have and the server lacks, so it needs no state
/// in checkpoints, and a new object can take over after a failed call or a resume without sending anything twice.
class MlflowRun {
 public:
  struct Description {
    fs::path folder;
    std::string id;  ///< A random text that identifies the run. It is stored as the tag `stoker.id`.
    std::string experiment;
    std::string name;
    std::map<std::string, std::string> tags;
  };

  /// Finds or creates the run on the server, marks it as running, and sends its parameters and tags.
  MlflowRun(const MlflowClient& client, const Description& run);

  /// Sends the new lines of `metrics.jsonl`.
  void send_metrics();
  /// Sets the status to "RUNNING", "FINISHED", "KILLED" or "FAILED".
  void set_status(const std::string& status) const;

 private:
  void send_settings(const Description& run, const Json& known_parameters) const;
  /// Sends "params", "tags" or "metrics" in as many requests as the server's limits require.
  void send_items(const std::string& kind, const std::vector<Json>& items) const;

  const MlflowClient& client_;
  fs::path metrics_file_;
  std::string run_id_;
  std::map<std::string, int64_t> last_steps_;  // The latest step that the server has of each metric.
  std::streamoff offset_ = 0;
};

}  // namespace stoker::report
