#include "stoker/hooks/mlflow.h"

#include <atomic>
#include <condition_variable>
#include <future>
#include <random>

#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/text.h"
#include "stoker/formats/own_folders.h"
#include "stoker/report/mlflow_run.h"
#include "stoker/report/settings.h"

namespace stoker {
namespace {

constexpr std::chrono::seconds kMlflowInterval(5);
/// How long the end of a run waits for a server that has answered before, and for one that has not.
constexpr std::chrono::seconds kWaitForMlflow(20);
constexpr std::chrono::seconds kWaitForSilentMlflow(3);

bool is_http(const std::string& uri) { return uri.starts_with("http://") || uri.starts_with("https://"); }

/// Returns the text that identifies the run on MLflow servers. It is drawn once, and kept in the run's folder.
std::string mlflow_id_of(const fs::path& folder) {
  const fs::path file = folder / kMlflowIdFile;
  if (!fs::exists(file)) {
    std::random_device draw;
    write_file_atomically(file, fmt::format("{:08x}{:08x}{:08x}{:08x}\n", draw(), draw(), draw(), draw()));
  }
  std::string id = read_file(file, 100);
  std::erase_if(id, [](unsigned char c) { return std::isxdigit(c) == 0; });
  return id;
}

/// All requests are made on a thread that reads `metrics.jsonl`, so training never waits for the server, and a server
/// that comes back gets what it missed.
class Mlflow final : public Hook {
 public:
  Mlflow(const std::string& uri, report::MlflowRun::Description run)
      : run_(std::move(run)), client_(uri, [this] { return is_abandoned_.load(); }) {}
  Mlflow(const Mlflow&) = delete;
  Mlflow& operator=(const Mlflow&) = delete;
  ~Mlflow() override { finish("FAILED"); }

  void on_start(Run& /*run*/) override {
    run_.id = mlflow_id_of(run_.folder);
    sending_ = std::async(std::launch::async, [this] { send_until_finished(); });
  }

  void on_record(Run& /*run*/, const Record& /*record*/) override {
    const std::scoped_lock lock(mutex_);
    if (!problem_.empty() && !std::exchange(has_warned_, true))
      log::warn("cannot log to MLflow: {}. Training goes on, and the metrics are sent when the server answers",
                problem_);
  }

  void on_end(Run& run) override {
    finish(run.is_finished() ? "FINISHED" : "KILLED");
    if (!problem_.empty())
      log::warn("MLflow lacks the end of this run: {}. All metrics are in metrics.jsonl", problem_);
  }

 private:
  void finish(const std::string& status) {
    if (!sending_.valid()) return;
    {
      const std::scoped_lock lock(mutex_);
      final_status_ = status;
    }
    changed_.notify_one();
    if (sending_.wait_for(kWaitForSilentMlflow) != std::future_status::ready && is_connected_)
      sending_.wait_for(kWaitForMlflow - kWaitForSilentMlflow);
    is_abandoned_ = true;
    std::exchange(sending_, {}).wait();
  }

  void send_until_finished() {
    std::optional<report::MlflowRun> copy;
    for (std::string status;;) {
      std::string problem;
      try {
        if (!copy) copy.emplace(client_, run_);
        is_connected_ = true;
        copy->send_metrics();
        if (!status.empty()) copy->set_status(status);
      } catch (const std::exception& error) {
        problem = is_abandoned_ ? "the server did not answer in time" : error.what();
        is_connected_ = false;
        copy.reset();
      }
      std::unique_lock lock(mutex_);
      problem_ = problem;
      if (!status.empty() || (is_abandoned_ && !problem.empty())) return;
      changed_.wait_for(lock, kMlflowInterval, [&] { return !final_status_.empty(); });
      status = final_status_;
    }
  }

  report::MlflowRun::Description run_;
  MlflowClient client_;
  std::atomic<bool> is_connected_ = false;
  std::atomic<bool> is_abandoned_ = false;
  bool has_warned_ = false;

  std::mutex mutex_;  // It guards the next two members.
  std::string final_status_;
  std::string problem_;
  std::condition_variable changed_;
  std::future<void> sending_;
};

}  // namespace

void Codec<std::map<std::string, std::string>>::read(const Source& source, const Registry& /*registry*/,
                                                     std::map<std::string, std::string>& target) {
  if (!source.value.is_map()) detail::fail_expected(source, "a map of texts, such as {team: search}");
  report::flatten(source.value).get_to(target);
}

Value Codec<std::map<std::string, std::string>>::write(const std::map<std::string, std::string>& texts,
                                                       Selection /*selection*/) {
  Value map = Value::map();
  for (const auto& [key, text] : texts) map.set(key, Value::scalar(text));
  return map;
}

void MlflowOptions::describe(Fields& fields) {
  fields.add("uri", uri,
             "The server's address, such as http://localhost:5000. The default is the value of MLFLOW_TRACKING_URI");
  fields.add("experiment", experiment, "The name of the experiment, which is created if the server does not have it");
  fields.add("name", name, "The name of the run in MLflow. The default is the name of the run's folder");
  fields.add("tags", tags, "Tags for the run, such as {team: search}");
}

void MlflowOptions::complete() const {
  if (!uri) return;
  if (uri->find_first_of("@?#") != std::string::npos) {
    throw OptionError("uri",
                      "must not contain credentials or a query, because the recipe is saved in the run's folder; set "
                      "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN");
  }
  if (!is_http(*uri))
    throw OptionError(
        "uri", "must be the http:// or https:// address of a server, such as the one that `mlflow server` starts");
}

std::unique_ptr<Hook> MlflowOptions::build(const Hook::Context& context) const {
  const std::string address = uri.value_or(environment_variable("MLFLOW_TRACKING_URI"));
  if (!is_http(address))
    throw OptionError("uri",
                      "is missing, and MLFLOW_TRACKING_URI is not an http:// or https:// address; set one of them");
  return std::make_unique<Mlflow>(
      address, report::MlflowRun::Description{.folder = context.folder,
                                              .experiment = experiment,
                                              .name = name.value_or(resolve_path(context.folder.string()).filename()),
                                              .tags = tags});
}

}  // namespace stoker
