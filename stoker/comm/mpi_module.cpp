// The only file that calls MPI. It becomes libstoker_mpi.so.
#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/comm/mpi.h"

namespace stoker {
namespace {

constexpr int kReportTag = 0;  // Transports use higher ones.

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("the link to another rank failed: {}", text.data());
}

int64_t ranks_on_our_cores(MPI_Comm host, int size) {
  cpu_set_t own{};
  ::sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> masks(static_cast<size_t>(size));
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, masks.data(), sizeof own, MPI_BYTE, host));
  return std::ranges::count_if(masks, [&](cpu_set_t mask) {
    CPU_AND(&mask, &mask, &own);
    return CPU_COUNT(&mask) > 0;
  });
}

MPI_Request* native(Mpi::Request& request) { return reinterpret_cast<MPI_Request*>(request.data()); }

class Library final : public Mpi {
 public:
  std::string version() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    check(MPI_Get_library_version(text.data(), &length));
    return text.data();
  }

  std::string library_file() const override {
    Dl_info library{};
    ::dladdr(reinterpret_cast<void*>(&PMPI_Init), &library);
    return library.dli_fname == nullptr ? "" : library.dli_fname;
  }

  Membership start() override {
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    Membership own{};
    check(MPI_Comm_rank(MPI_COMM_WORLD, &own.rank));
    check(MPI_Comm_size(MPI_COMM_WORLD, &own.size));
    MPI_Comm host{};
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
    check(MPI_Comm_rank(host, &own.rank_on_host));
    check(MPI_Comm_size(host, &own.size_on_host));
    own.first_on_host = own.rank;
    check(MPI_Bcast(&own.first_on_host, 1, MPI_INT, 0, host));
    own.ranks_on_our_cores = ranks_on_our_cores(host, own.size_on_host);
    check(MPI_Comm_free(&host));
    return own;
  }

  void finish() noexcept override { MPI_Finalize(); }
  void abort(int status) noexcept override { MPI_Abort(MPI_COMM_WORLD, status); }

  Request send(int peer, int tag, std::span<const char> bytes) override {
    Request request{};
    check(
        MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, tag, MPI_COMM_WORLD, native(request)));
    return request;
  }

  Request receive(int peer, int tag, std::span<char> bytes) override {
    Request request{};
    check(
        MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, tag, MPI_COMM_WORLD, native(request)));
    return request;
  }

  bool is_done(Request& request) override {
    int done = 0;
    check(MPI_Test(native(request), &done, MPI_STATUS_IGNORE));
    return done != 0;
  }

  void cancel(Request request) noexcept override {
    if (*native(request) != MPI_REQUEST_NULL) MPI_Cancel(native(request));
  }

  Request send_report(std::span<const char> bytes) override { return send(0, kReportTag, bytes); }

  std::optional<int> receive_report(std::span<char> bytes) override {
    int found = 0;
    MPI_Status status{};
    check(MPI_Iprobe(MPI_ANY_SOURCE, kReportTag, MPI_COMM_WORLD, &found, &status));
    if (found == 0) return std::nullopt;
    check(MPI_Recv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, status.MPI_SOURCE, kReportTag,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    return status.MPI_SOURCE;
  }
};

}  // namespace
}  // namespace stoker

stoker::Mpi* stoker_mpi() {
  static stoker::Library library;
  return &library;
}
