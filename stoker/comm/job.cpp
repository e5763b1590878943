#include "stoker/comm/job.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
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

Group::Place place_in(MPI_Comm communicator) {
  int rank = 0;
  int size = 0;
  check_mpi(MPI_Comm_rank(communicator, &rank));
  check_mpi(MPI_Comm_size(communicator, &size));
  return {rank, size};
}

/// How many ranks on this host may run on our cores: all, unless the launcher has bound each to its own.
int64_t ranks_on_our_cores(MPI_Comm host) {
  cpu_set_t own{};
  ::sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> masks(static_cast<size_t>(place_in(host).size));
  check_mpi(MPI_Allgather(&own, sizeof own, MPI_BYTE, masks.data(), sizeof own, MPI_BYTE, host));
  return std::ranges::count_if(masks, [&](cpu_set_t mask) {
    CPU_AND(&mask, &mask, &own);
    return CPU_COUNT(&mask) > 0;
  });
}

}  // namespace

bool Job::is_launched() { return launched_ranks() > 1; }

std::string Job::library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length));
  return split(text.data(), ',').front();
}

std::string Job::launcher() {
  // An installed package may lie far from where it was built.
  Dl_info library{};
  ::dladdr(::dlsym(RTLD_DEFAULT, "PMPI_Init"), &library);
  const fs::path prefix =
      fs::path(library.dli_fname == nullptr ? "" : library.dli_fname).lexically_normal().parent_path().parent_path();
  for (const fs::path& path : {prefix / "bin" / "mpirun", fs::path(STOKER_MPIRUN)}) {
    if (path.is_absolute() && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return "mpirun";
}

Job::Job() {
  if (!is_launched()) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // No rank outlives its launcher.
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  const Group::Place place = place_in(MPI_COMM_WORLD);
  if (place.size != launched_ranks()) {
    throw InputError("{} ranks were launched, but MPI joined {}; under Slurm, use srun --mpi=pmix", launched_ranks(),
                     place.size);
  }
  MPI_Comm host{};
  check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
  int64_t first_on_host = place.rank;
  check_mpi(MPI_Bcast(&first_on_host, 1, MPI_INT64_T, 0, host));
  world_ = Group(place, {first_on_host, place_in(host)});
  share_cores(ranks_on_our_cores(host), world_.host().place.size);
  check_mpi(MPI_Comm_free(&host));
  log::set_muted(!world_.is_leader());
}

Job::~Job() {
  if (world_.size() > 1) MPI_Finalize();
}

void Job::report(const Failure& failure) const {
  if (world_.is_leader()) return;
  const std::vector<uint8_t> report = Json::to_cbor({failure.status, failure.message.substr(0, kLongestReport)});
  MPI_Request request{};
  MPI_Isend(report.data(), static_cast<int>(report.size()), MPI_BYTE, 0, kFailureTag, MPI_COMM_WORLD, &request);
  // The leader reads it when it next waits for us. If it is stuck itself, the lowest rank runs out of patience first.
  const double patience = 3 + 0.5 * static_cast<double>(world_.rank());
  for (const Stopwatch waited; waited.seconds() < patience; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    int sent = 0;
    MPI_Test(&request, &sent, MPI_STATUS_IGNORE);
  }
  log::set_muted(false);
}

void Job::abort(int status) {
  std::fflush(nullptr);
  ::dup2(::open("/dev/null", O_WRONLY), STDERR_FILENO);  // We have said why; MPI's own account would bury it.
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

double Job::timeout_seconds() { return timeout; }

void Job::set_timeout(double seconds) { timeout = seconds; }

void Job::throw_reported_failure() {
  int found = 0;
  MPI_Status status{};
  check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, kFailureTag, MPI_COMM_WORLD, &found, &status));
  if (found == 0) return;
  std::array<uint8_t, 2 * kLongestReport> bytes{};
  check_mpi(MPI_Recv(bytes.data(), bytes.size(), MPI_BYTE, status.MPI_SOURCE, kFailureTag, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE));
  const Json report = Json::from_cbor(bytes, /*strict=*/false);
  throw ReportedFailure({status.MPI_SOURCE, report.at(0), report.at(1)});
}

}  // namespace stoker
