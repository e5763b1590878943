#include "stoker/experiments/sweep_runner.h"

#include <fmt/ranges.h>

#include <csignal>
#include <thread>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/comm/job.h"
#include "stoker/formats/yaml.h"
#include "stoker/report/page.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

using report::SweepLog;

/// Returns the last error message in a trial's log, without its "error:" prefix.
std::string last_error(const fs::path& log) {
  const File file = File::open(log);
  std::string tail(static_cast<size_t>(std::min<int64_t>(file.size(), 8192)), ' ');
  file.read(file.size() - std::ssize(tail), tail);
  const size_t start = ("\n" + tail).rfind("\nerror");
  return start == std::string::npos ? "" : std::string(trim(tail.substr(tail.find(':', start) + 1)));
}

/// Sets the status and the error of a trial from the exit status of its process.
void record_exit(SweepLog::Trial& trial, int status, const fs::path& log) {
  trial.error = status == 0 ? "" : last_error(log);
  if (status == 0) {
    trial.status = "finished";
  } else if (SignalCatcher::caught() != 0) {
    trial.status = "interrupted";
  } else if (status == kSignalBase + SIGKILL) {
    trial.status = "killed";
    trial.error = "if nobody killed it, the host ran out of memory";
  } else {
    trial.status = is_memory_status(status) ? "out of memory" : "failed";
    if (trial.error.empty()) trial.error = fmt::format("exit status {}; see {}", public_status(status), log.string());
  }
}

std::vector<std::string> trial_environment() {
  std::vector<std::string> variables = Job::standalone_environment();
  variables.push_back(fmt::format("{}=1", kDetailedStatusVariable));
  variables.push_back(fmt::format("{}=0", log::kColumnsVariable));  // The trial writes to a file.
  return variables;
}

class SweepRunner {
 public:
  SweepRunner(const Sweep& sweep, fs::path folder, fs::path program)
      : sweep_(sweep), folder_(std::move(folder)), program_(std::move(program)), lock_(lock_folder(folder_)) {
    log_ = {.name = sweep.name,
            .rank_by = sweep.rank_by.metric,
            .lower_is_better = sweep.rank_by.mode == Mode::kMin,
            .keys = sweep.keys};
    const SweepLog earlier = SweepLog::is_in(folder_) ? SweepLog::read(folder_) : SweepLog();
    for (const Sweep::Trial& trial : sweep.trials) {
      SweepLog::Trial& entry = log_.trials.emplace_back(trial.name, trial.settings);
      const auto before = std::ranges::find(earlier.trials, trial.name, &SweepLog::Trial::name);
      if (!trial.recipe) {
        entry.status = "failed";
        entry.error = trial.error;
        log::warn("trial {} cannot run: {}", trial.name, trial.error);
      } else if (before != earlier.trials.end() && before->status == "finished" &&
                 has_same_recipe(entry, *trial.recipe) && has_same_inputs(entry, trial)) {
        entry.status = "finished";
      }
    }
  }

  SweepLog run() {
    const auto pending = std::ranges::count(log_.trials, "pending", &SweepLog::Trial::status);
    log::info("{} trials, of which {} are left to run", log_.trials.size(), pending);
    log_.write(folder_);
    make_folder(folder_ / "trials");
    ProgressBar bar;
    double done = 0;
    for (size_t i = 0; i < log_.trials.size() && SignalCatcher::caught() == 0; ++i) {
      const std::optional<Recipe>& recipe = sweep_.trials[i].recipe;
      if (!recipe || log_.trials[i].status != "pending") continue;
      const std::string label = fmt::format("trial {} of {}", i + 1, log_.trials.size());
      bar.draw(done++ / static_cast<double>(pending), label, describe_settings(log_.trials[i]));
      const Stopwatch watch;
      train(log_.trials[i], sweep_.trials[i], *recipe);
      log::info("{}  {}  {}  in {}", label, describe_settings(log_.trials[i]), describe_result(log_.trials[i]),
                format_seconds(watch.seconds()));
      log_.write(folder_);
      if (since_results_written_.seconds() > 10) write_results();
    }
    write_results();
    return log_;
  }

 private:
  static File lock_folder(const fs::path& folder) {
    for (const char* entry : kSweepEntries) {
      if (fs::exists(fs::symlink_status(folder / entry)) && !SweepLog::is_in(folder)) {
        throw InputError("{} is not a sweep's folder, and a sweep would overwrite its {}; choose another --out",
                         folder.string(), entry);
      }
    }
    make_folder(folder);
    File lock = File::append(folder / kLockFile, 0);
    if (!lock.lock(/*seconds=*/1))
      throw InputError("another sweep is using {}; wait for it to end, or choose another --out", folder.string());
    return lock;
  }

  fs::path file_of(const SweepLog::Trial& trial, const char* extension) const {
    return SweepLog::run_of(folder_, trial) += extension;
  }

  bool has_same_recipe(const SweepLog::Trial& trial, const Recipe& recipe) const {
    const fs::path file = file_of(trial, ".yaml");
    return fs::exists(file_of(trial, "")) && fs::exists(file) &&
           read_file(file, kMaxYamlBytes) == to_yaml(recipe.write());
  }

  /// Returns whether the trial's run recorded the data and the initial weights that the trial has now.
  bool has_same_inputs(const SweepLog::Trial& entry, const Sweep::Trial& trial) const {
    const Json notes = RunFolder::notes_in(file_of(entry, ""));
    return notes.value("data", Json(false)) == trial.data &&
           notes.value("initial_weights", Json()) == trial.initial_weights;
  }

  /// Returns whether the trial's folder holds a run that cannot be ranked with the others, and must be moved aside.
  bool is_outdated(const SweepLog::Trial& entry, const Sweep::Trial& trial, const Recipe& recipe) const {
    const fs::path run = file_of(entry, "");
    if (!is_run_folder(run) || trial.data.is_null()) return false;
    const auto holdout_in = [](const Value& value) { return Source{value, ""}.at("data.holdout").value.str(); };
    const fs::path saved = run / RunFolder::kRecipeFile;
    if (fs::exists(saved) && holdout_in(read_yaml(saved)) != holdout_in(recipe.write())) return true;
    // A run in format 1 has the data's fingerprint only in its checkpoints, and `train` itself compares that.
    const Json notes = RunFolder::notes_in(run);
    return notes.contains("data") ? !has_same_inputs(entry, trial) : !recipe.checkpoint.every;
  }

  void train(SweepLog::Trial& trial, const Sweep::Trial& planned, const Recipe& recipe) const {
    std::vector<std::string> command{program_, "train", fs::absolute(file_of(trial, ".yaml")), "--out",
                                     fs::absolute(file_of(trial, ""))};
    if (is_outdated(trial, planned, recipe)) {
      log::info("trial {} had other data, other initial weights or no holdout, so it starts over", trial.name);
      command.emplace_back("--fresh");
    }
    write_file_atomically(file_of(trial, ".yaml"), to_yaml(recipe.write()));
    const fs::path log = file_of(trial, ".log");
    fs::remove(log);
    Process process(command, {.output = log, .environment = trial_environment()});
    while (!process.poll() && SignalCatcher::caught() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    process.signal(SIGTERM);
    record_exit(trial, process.wait(), log);
    if (trial.status == "finished" && RunFolder::notes_in(file_of(trial, "")).contains("data") &&
        !has_same_inputs(trial, planned)) {
      trial.status = "outdated";
      trial.error = "its data or init.from changed during the sweep; run the same command again";
    }
  }

  static std::string describe_settings(const SweepLog::Trial& trial) {
    std::vector<std::string> words;
    for (const auto& [key, value] : trial.settings.items()) words.push_back(key + "=" + value.get<std::string>());
    return fmt::format("{}", fmt::join(words, " "));
  }

  std::string describe_result(const SweepLog::Trial& trial) const {
    if (trial.status != "finished") return trial.error.empty() ? trial.status : trial.status + ": " + trial.error;
    return format_metrics(
        {{log_.rank_by, report::RunLog(file_of(trial, ""), 1).outcome.value(log_.rank_by, std::nan(""))}});
  }

  void write_results() {
    write_file_atomically(folder_ / SweepLog::kResultsFile, log_.results_csv(folder_));
    if (report::may_replace(folder_ / report::kPageFile)) report::write_page({folder_}, folder_ / report::kPageFile);
    since_results_written_.restart();
  }

  const Sweep& sweep_;
  fs::path folder_;
  fs::path program_;
  File lock_;
  SweepLog log_;
  Stopwatch since_results_written_;
};

}  // namespace

SweepLog run_sweep(const Sweep& sweep, const fs::path& folder, const fs::path& program) {
  return SweepRunner(sweep, folder, program).run();
}

}  // namespace stoker
