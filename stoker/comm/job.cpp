#include "stoker/comm/job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"
#include "stoker/comm/mpi_exchange.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

constexpr int kFailureTag = 0;           // Transports use higher ones.
constexpr size_t kLongestReport = 3000;  // Short enough to be sent without the receiver's help.

std::atomic<double> timeout = 3600;  // For starting up.

int64_t launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto count = parse_number(environment_variable(name))) return static_cast<int64_t>(*count);
  }
  return 1;
}

}  // namespace

bool Job::is_launched() { return launched_ranks() > 1; }

std::string Job::library() { return split(mpi().version(), ',').front(); }

std::string Job::launcher() {
  // An installed package may lie far from where it was built.
  const fs::path prefix = fs::path(mpi().library_file()).lexically_normal().parent_path().parent_path();
  for (const fs::path& path : {prefix / "bin" / "mpirun", fs::path(STOKER_MPIRUN)}) {
    if (path.is_absolute() && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return "mpirun";
}

Job::Job() {
  if (!is_launched()) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // No rank outlives its launcher.
  const Mpi::Membership own = mpi().start();
  if (own.size != launched_ranks()) {
    throw InputError("{} ranks were launched, but MPI joined {}; under Slurm, use srun --mpi=pmix", launched_ranks(),
                     own.size);
  }
  world_ = Group({own.rank, own.size}, {own.first_on_host, {own.rank_on_host, own.size_on_host}});
  share_cores(own.ranks_on_our_cores, own.size_on_host);
  log::set_muted(!world_.is_leader());
}

// NOLINTNEXTLINE(bugprone-exception-escape): with several ranks, MPI is loaded already.
Job::~Job() {
  if (world_.size() > 1) mpi().finish();
}

void Job::report(const Failure& failure) const {
  if (world_.is_leader()) return;
  std::vector<uint8_t> report = Json::to_cbor({failure.status, failure.message.substr(0, kLongestReport)});
  // The leader reads it when it next waits for us. If it is stuck itself, the lowest rank runs out of patience first.
  const double patience = 3 + 0.5 * static_cast<double>(world_.rank());
  try {
    Mpi::Request request = mpi().send(0, kFailureTag, bytes_of(report.data(), report.size()));
    for (const Stopwatch waited; waited.seconds() < patience; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
      mpi().is_done(request);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the leader is out of reach, so this rank speaks.
  }
  log::set_muted(false);
}

void Job::abort(int status) {
  std::fflush(nullptr);
  ::dup2(::open("/dev/null", O_WRONLY), STDERR_FILENO);  // We have said why; MPI's own account would bury it.
  mpi().abort(status);
  std::_Exit(status);
}

double Job::timeout_seconds() { return timeout; }

void Job::set_timeout(double seconds) { timeout = seconds; }

void Job::throw_reported_failure() {
  std::array<char, 2 * kLongestReport> bytes{};
  const std::optional<int> rank = mpi().try_receive(kFailureTag, bytes);
  if (!rank) return;
  const Json report = Json::from_cbor(bytes, /*strict=*/false);
  throw ReportedFailure({*rank, report.at(0), report.at(1)});
}

}  // namespace stoker
