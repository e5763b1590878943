#include "stoker/cli/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <deque>
#include <random>

#include "stoker/base/error.h"
#include "stoker/base/exit_status.h"
#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/text.h"
#include "stoker/cli/relay.h"
#include "stoker/comm/job.h"
#include "stoker/comm/shared_memory.h"
#include "stoker/runtime/monitor.h"
#include "stoker/runtime/threads.h"
#include "stoker/trainer/signals.h"

namespace stoker::cli {
namespace {

constexpr auto kIdVariable = "STOKER_LAUNCH_ID";

/// Each restart after an out-of-memory error halves the micro-batch size, so more restarts than this cannot help.
constexpr int64_t kMaxHalvings = 32;

bool is_this_machine(const std::string& host) {
  std::array<char, 256> own{};
  ::gethostname(own.data(), own.size() - 1);
  const std::string name = lowercase(trim(host.substr(0, host.find(':'))));  // Open MPI takes HOST:SLOTS.
  return name.empty() || name == "localhost" || name.starts_with("127.") || name == lowercase(own.data());
}

/// A rank takes about this much memory before it allocates any tensor.
constexpr int64_t kIdleRankBytes = 120'000'000;
constexpr int64_t kMaxRanksPerCore = 16;

void refuse_too_many_ranks(int64_t ranks) {
  const int64_t most = std::min(host_memory_bytes() / kIdleRankBytes, kMaxRanksPerCore * available_cores());
  if (ranks <= std::max<int64_t>(1, most)) return;
  throw InputError(
      "{} ranks do not fit this machine: its {} cores and {} of memory can run at most {}. Lower parallel.data, or add "
      "machines with --hosts",
      ranks, available_cores(), format_bytes(static_cast<double>(host_memory_bytes())), most);
}

/// Returns the names of the variables that ranks on other hosts need too. `mpirun` passes on only those that it is
/// given.
std::vector<std::string> variables_to_forward() {
  constexpr std::array kPatterns{"stoker_*",
                                 "hf_*",
                                 "hugging*face_*",
                                 "transformers_offline",
                                 "nccl_*",
                                 "cuda_visible_devices",
                                 "cuda_device_order",
                                 "ld_library_path",
                                 "omp_*",
                                 "onednn_*",
                                 "*_proxy",
                                 "ssl_cert_*",
                                 "*_ca_bundle",
                                 "xdg_cache_home"};
  std::vector<std::string> names;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string name = split(*entry, '=').front();
    if (std::ranges::any_of(kPatterns, [&](const char* pattern) { return matches(pattern, lowercase(name)); }))
      names.push_back(name);
  }
  return names;
}

std::vector<std::string> mpirun(const Launcher& launch) {
  std::vector<std::string> command{Job::launcher(), "-n", std::to_string(launch.ranks), "--host", launch.hosts};
  const auto add = [&](std::initializer_list<std::string> words) { command.insert(command.end(), words); };
  add({"--allow-run-as-root", "--bind-to", "none", "--map-by", "node:OVERSUBSCRIBE", "--output", ":raw", "--stdin",
       "none"});
  add({"-x", kIdVariable, "-x", kDetailedStatusVariable, "-x", log::kColumnsVariable});
  // Only the names are passed, so that no access token appears in the process list.
  for (const std::string& name : variables_to_forward()) add({"-x", name});
  return command;
}

/// An `Attempt` is one start of the job. It owns either the `mpirun` process or one process for each rank.
class Attempt {
 public:
  Attempt(const std::vector<std::string>& command, const ProcessOptions& options, int64_t processes) {
    if (processes > 1) memory_.emplace(static_cast<int>(processes));
    for (int rank = 0; rank < processes; ++rank) {
      ProcessOptions own = options;
      if (memory_) std::ranges::copy(memory_->environment_for(rank), std::back_inserter(own.environment));
      children_.emplace_back(command, own);
    }
  }

  /// Waits for the job and returns its exit status. Every signal is forwarded as SIGUSR1, because mpirun passes that
  /// one on to its ranks, whereas it kills them on SIGINT and SIGTERM.
  int wait(Relay& relay) {
    for (bool has_forwarded_signal = false;; relay.forward()) {
      if (const std::optional<int> status = poll()) return *status;
      if (has_forwarded_signal || SignalCatcher::caught() == 0) continue;
      for (const Process& child : children_) child.signal(SIGUSR1);
      has_forwarded_signal = true;
    }
  }

 private:
  /// Returns the job's exit status once it has ended. If a rank exits before all have finished, the job has failed.
  std::optional<int> poll() {
    std::vector<int> statuses;
    for (Process& child : children_) {
      if (const std::optional<int> status = child.poll()) statuses.push_back(*status);
    }
    const bool has_failed = !statuses.empty() && memory_ && !memory_->have_all_finished();
    if (statuses.size() < children_.size() && !has_failed) return std::nullopt;
    const auto failure = std::ranges::find_if(statuses, [](int status) { return status != 0; });
    if (failure != statuses.end()) return *failure;
    return has_failed ? kFailure : 0;
  }

  std::optional<SharedMemory> memory_;
  std::deque<Process> children_;  // The destructor kills any that are still running.
};

bool was_asked_to_stop(int status) { return SignalCatcher::catches(status - kSignalBase); }

bool is_retryable(int status) { return status != kPermanentFailure && status != kOutOfMemory; }

/// Returns the launcher's own status for a job that has failed for good. A sweep needs to know if memory was the cause.
int final_failure_status(int status) { return is_memory_status(status) ? status : kFailure; }

/// Logs the cause if the job ended without printing an error of its own, as it does when a rank is killed.
void explain_silent_failure(int status, int64_t ranks) {
  if (status > kSignalBase && status < kSignalBase + NSIG) {
    log::info("error: {} died: {}{}", ranks > 1 ? "a rank" : "the run", ::strsignal(status - kSignalBase),
              status == kSignalBase + SIGKILL ? ". If nobody killed it, the host may have run out of memory" : "");
  } else if (status == kLostHost) {
    log::info("error: the job ended early, because a host went down or out of reach");
  } else if (public_status(status) != kFailure) {
    log::info("error: the job ended with status {}; a host may be down or out of reach", status);
  }
}

/// Forwards the rest of a job's messages, and returns its true status. If all processes of a host die at once, `mpirun`
/// ends the others and exits with 0.
int status_of_job(int exit_status, Relay& relay, bool is_local) {
  while (relay.forward()) {
  }
  return !relay.take_success() && exit_status == 0 && !is_local ? kLostHost : exit_status;
}

}  // namespace

int Launcher::run() const {
  const bool is_local = std::ranges::all_of(split(hosts, ','), is_this_machine);
  if (is_local) refuse_too_many_ranks(ranks);
  std::vector<std::string> command = is_local ? std::vector<std::string>() : mpirun(*this);
  command.push_back(fs::read_symlink("/proc/self/exe"));
  command.insert(command.end(), arguments.begin(), arguments.end());
  Relay relay;
  ProcessOptions options{.errors = relay.path(), .environment = Job::standalone_environment()};
  options.environment.push_back(fmt::format("{}={:08x}", kIdVariable, std::random_device()()));
  options.environment.push_back(fmt::format("{}=1", kDetailedStatusVariable));
  options.environment.push_back(fmt::format("{}={}", log::kColumnsVariable, log::terminal_columns()));
  // GPUs on one machine would otherwise find each other through a port on the network.
  if (is_local && environment_variable("NCCL_SOCKET_IFNAME").empty())
    options.environment.emplace_back("NCCL_SOCKET_IFNAME=lo");

  const SignalCatcher signals;
  for (int64_t restarts = 0, halvings = 0;;) {
    const int status = status_of_job(Attempt(command, options, is_local ? ranks : 1).wait(relay), relay, is_local);
    log::set_status("");  // This erases a progress bar that the job may have left behind.
    if (was_asked_to_stop(status)) return SignalCatcher::caught() == 0 ? status : kSignalBase + SignalCatcher::caught();
    if (status == 0 || public_status(status) == kBadInput) return status;
    if (status == kRetryableOutOfMemory && SignalCatcher::caught() == 0 && ++halvings <= kMaxHalvings) continue;
    explain_silent_failure(status, ranks);
    if (!is_retryable(status) || restarts == max_restarts || SignalCatcher::caught() != 0)
      return final_failure_status(status);
    log::info("restart {} of {}", ++restarts, max_restarts);
  }
}

std::string Launcher::id() { return environment_variable(kIdVariable); }

void Launcher::report_success() {
  if (!id().empty()) std::fputc(Relay::kSuccessMark, stderr);
}

}  // namespace stoker::cli
