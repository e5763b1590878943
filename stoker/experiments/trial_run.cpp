#include "stoker/experiments/trial_run.h"

#include <csignal>
#include <thread>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/checkpoint_folder.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/comm/job.h"
#include "stoker/formats/yaml.h"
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

const Recipe& recipe_of_trial(const Sweep::Trial& trial) {
  if (!trial.recipe) throw InputError("{}", trial.error);
  return *trial.recipe;
}

}  // namespace

TrialRun::TrialRun(const fs::path& sweep_folder, const Sweep::Trial& trial)
    : trial_(trial), recipe_(recipe_of_trial(trial)), folder_(SweepLog::run_of(sweep_folder, {trial.name})) {}

bool TrialRun::is_current() const {
  return fs::exists(folder_) && fs::exists(file(".yaml")) &&
         read_file(file(".yaml"), kMaxYamlBytes) == to_yaml(recipe_.write()) && has_same_inputs();
}

bool TrialRun::has_same_inputs() const {
  const Json notes = RunFolder::notes_in(folder_);
  return notes.value("data", Json(false)) == trial_.data &&
         notes.value("initial_weights", Json()) == trial_.initial_weights;
}

bool TrialRun::is_outdated() const {
  if (!is_run_folder(folder_) || trial_.data.is_null()) return false;
  const auto holdout_in = [](const Value& value) { return Source{value, ""}.at("data.holdout").value.str(); };
  const fs::path saved = folder_ / RunFolder::kRecipeFile;
  if (fs::exists(saved) && holdout_in(read_yaml(saved)) != holdout_in(recipe_.write())) return true;
  // A run in format 1 has the data's fingerprint only in its checkpoints, and `train` itself compares that.
  return RunFolder::notes_in(folder_).contains("data") ? !has_same_inputs() : !recipe_.checkpoint.every;
}

void TrialRun::train(const fs::path& program, double share, SweepLog::Trial& entry) const {
  std::vector<std::string> command{program, "train", fs::absolute(file(".yaml")), "--out", fs::absolute(folder_)};
  if (share < 1) command.insert(command.end(), {"--stop-at", fmt::format("{}%", 100 * share), "--cooldown"});
  if (const bool outdated = is_outdated(); outdated || has_lost_weights()) {
    log::info("trial {} {}, so it starts over", trial_.name,
              outdated ? "had other data, other initial weights or no holdout"
                       : "is needed again, but its weights were removed");
    command.emplace_back("--fresh");
  }
  write_file_atomically(file(".yaml"), to_yaml(recipe_.write()));
  const fs::path log = file(".log");
  fs::remove(log);
  Process process(command, {.output = log, .environment = trial_environment()});
  while (!process.poll() && SignalCatcher::caught() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  process.signal(SIGTERM);
  record_exit(entry, process.wait(), log);
  if (entry.status != "finished") return;
  if (RunFolder::notes_in(folder_).contains("data") && !has_same_inputs()) {
    entry.status = "outdated";
    entry.error = "its data or init.from changed during the sweep; run the same command again";
  } else if (!pause_note().is_null()) {
    entry.status = "paused";
  }
}

void TrialRun::remove_weights() const {
  const fs::path checkpoints = CheckpointFolder(folder_).path();
  if (!fs::is_directory(checkpoints)) return;
  write_file_atomically(checkpoints / kWeightsRemovedFile,
                        "The sweep removed this trial's weights, because the trial did not win. To get them back, set "
                        "keep_checkpoints: all in the sweep and run it again.\n");
  for (const fs::path& checkpoint : fs::directory_iterator(checkpoints)) {
    if (!fs::is_directory(checkpoint)) continue;
    for (const char* name : {Checkpoint::kModelFile, Checkpoint::kOptimizerFile}) fs::remove(checkpoint / name);
  }
}

Json TrialRun::pause_note() const { return RunFolder::notes_in(folder_).value("paused", Json()); }

Json TrialRun::cooldown() const {
  const Json note = pause_note();
  return note.is_null() ? note : note.at("cooldown");
}

bool TrialRun::has_lost_weights() const { return fs::exists(CheckpointFolder(folder_).path() / kWeightsRemovedFile); }

}  // namespace stoker
