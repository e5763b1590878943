#include "stoker/cli/launcher.h"

#include <csignal>
#include <cstring>
#include <random>

#include "stoker/base/error.h"
#include "stoker/base/exit_status.h"
#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/cli/relay.h"
#include "stoker/comm/job.h"
#include "stoker/trainer/signals.h"

namespace stoker::cli {
namespace {

constexpr auto kIdVariable = "STOKER_LAUNCH_ID";

std::vector<std::string> mpirun(const Launcher& launch) {
  std::vector<std::string> command{Job::launcher(), "-n", std::to_string(launch.ranks)};
  const auto add = [&](std::initializer_list<std::string> words) { command.insert(command.end(), words); };
  add({"--allow-run-as-root", "--bind-to", "none", "--map-by", "node:OVERSUBSCRIBE", "--output", ":raw", "--stdin",
       "none"});
  add({"-x", kIdVariable, "-x", log::kColumnsVariable});
  if (launch.hosts.empty()) {
    // Shared memory, with no network to probe or prepare for.
    add({"--host", "localhost", "--mca", "pml", "ob1", "--mca", "btl", "self,sm", "-x", "UCX_MEM_EVENTS=no"});
  } else {
    add({"--host", launch.hosts});
  }
  return command;
}

/// mpirun answers SIGINT and SIGTERM by killing its ranks, but hands SIGUSR1 on. So every signal becomes that one.
int wait_passing_signals(Process& child, Relay& relay) {
  for (bool passed = false; !child.poll(); relay.pump()) {
    if (passed || SignalCatcher::caught() == 0) continue;
    child.signal(SIGUSR1);
    passed = true;
  }
  while (relay.pump()) {
  }
  return child.wait();
}

bool was_asked_to_stop(int status) {
  return status == kSignalBase + SIGINT || status == kSignalBase + SIGTERM || status == kSignalBase + SIGUSR1;
}

/// For the ways of ending in which the job had no chance to say why.
void explain_silent_failure(int status, int64_t ranks) {
  if (status > kSignalBase && status < kSignalBase + NSIG) {
    log::info("error: {} died: {}{}", ranks > 1 ? "a rank" : "the run", ::strsignal(status - kSignalBase),
              status == kSignalBase + SIGKILL ? ". If nobody killed it, the host may have run out of memory" : "");
  } else if (status != kFailure && status != kLastingFailure && status != kPassingShortage) {
    log::info("error: the job ended with status {}; a host may be down or out of reach", status);
  }
}

}  // namespace

int Launcher::run() const {
  std::vector<std::string> command = ranks > 1 || !hosts.empty() ? mpirun(*this) : std::vector<std::string>();
  command.push_back(fs::read_symlink("/proc/self/exe"));
  command.insert(command.end(), arguments.begin(), arguments.end());
  Relay relay;
  const ProcessOptions options{.errors = relay.path(),
                               .environment = {fmt::format("{}={:08x}", kIdVariable, std::random_device()()),
                                               fmt::format("{}={}", log::kColumnsVariable, log::terminal_columns())}};
  const SignalCatcher signals;
  for (int64_t restarts = 0;;) {
    Process child(command, options);
    const int status = wait_passing_signals(child, relay);
    log::set_status("");  // A bar that the child left behind.
    if (was_asked_to_stop(status)) return SignalCatcher::caught() == 0 ? status : kSignalBase + SignalCatcher::caught();
    if (status == 0 || status == kBadInput) return status;
    if (status == kPassingShortage && SignalCatcher::caught() == 0)
      continue;  // Each halves the micro-batches, so this ends.
    explain_silent_failure(status, ranks);
    if (status == kLastingFailure || restarts == max_restarts || SignalCatcher::caught() != 0) return kFailure;
    log::info("restart {} of {}", ++restarts, max_restarts);
  }
}

std::string Launcher::id() { return environment_variable(kIdVariable); }

}  // namespace stoker::cli
