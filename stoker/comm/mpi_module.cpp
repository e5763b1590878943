// The only file that calls MPI. It becomes libstoker_mpi.so.
#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <numeric>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/comm/mpi.h"

namespace stoker {
namespace {

// Transports use higher tags.
constexpr int kReportTag = 0;
constexpr int kPingTag = 1;
constexpr int kAnswerTag = 2;
constexpr int kNewCommunicatorTag = 3;  // Open MPI sends ordinary messages with this tag.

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

/// Left to itself, Open MPI chooses a collective's algorithm, and so the order of its sums, by the network and by
/// tuning files. These settings take the portable implementation, with algorithms whose rounds grow as the logarithm.
void pin_algorithms() {
  ::setenv("OMPI_MCA_coll_libnbc_priority", "100", /*replace=*/0);
  ::setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "rabenseifner", /*replace=*/0);
  ::setenv("OMPI_MCA_coll_libnbc_iallgather_algorithm", "recursive_doubling", /*replace=*/0);
  ::setenv("OMPI_MCA_coll_libnbc_ibcast_algorithm", "binomial", /*replace=*/0);
}

/// Sends a message without contents, and does not wait for it.
void notify(int rank, int tag) {
  MPI_Request request{};
  check(MPI_Isend(nullptr, 0, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request));
  check(MPI_Request_free(&request));  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): a freed request needs no wait.
}

/// Receives a message with this tag if one is waiting, and returns the rank that sent it.
std::optional<int> receive_from_any(int tag, std::span<char> bytes = {}) {
  int found = 0;
  MPI_Status status{};
  check(MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &status));
  if (found == 0) return std::nullopt;
  check(MPI_Recv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE));
  return status.MPI_SOURCE;
}

class Collectives final : public Mpi::Communicator {
 public:
  explicit Collectives(const std::vector<int>& ranks) {
    MPI_Group world{};
    MPI_Group group{};
    check(MPI_Comm_group(MPI_COMM_WORLD, &world));
    check(MPI_Group_incl(world, static_cast<int>(ranks.size()), ranks.data(), &group));
    check(MPI_Comm_create_group(MPI_COMM_WORLD, group, kNewCommunicatorTag, &communicator_));
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
    check(MPI_Group_free(&group));
    check(MPI_Group_free(&world));
  }
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  ~Collectives() override {
    int has_finished = 0;
    MPI_Finalized(&has_finished);
    // After a failure, the other ranks may never free theirs.
    if (has_finished == 0 && std::uncaught_exceptions() == 0) MPI_Comm_free(&communicator_);
  }

  Mpi::Request all_reduce(const Mpi::Buffer& buffer) override {
    Mpi::Request request{};
    check(MPI_Iallreduce(MPI_IN_PLACE, buffer.data, buffer.count, buffer.element_bytes == 4 ? MPI_FLOAT : MPI_DOUBLE,
                         MPI_SUM, communicator_, native(request)));
    return request;
  }

  Mpi::Request all_gather(const Mpi::Buffer& buffer) override {
    Mpi::Request request{};
    const bool is_even = buffer.counts.front() == buffer.counts.back();
    check(is_even ? MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.data, buffer.counts.front(),
                                   type_of(buffer), communicator_, native(request))
                  : MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.data, buffer.counts.data(),
                                    buffer.offsets.data(), type_of(buffer), communicator_, native(request)));
    return request;
  }

  Mpi::Request all_to_all(const Mpi::Buffer& sent, const Mpi::Buffer& received) override {
    Mpi::Request request{};
    check(MPI_Ialltoallv(sent.data, sent.counts.data(), sent.offsets.data(), type_of(sent), received.data,
                         received.counts.data(), received.offsets.data(), type_of(received), communicator_,
                         native(request)));
    return request;
  }

  Mpi::Request broadcast(const Mpi::Buffer& buffer) override {
    Mpi::Request request{};
    check(MPI_Ibcast(buffer.data, buffer.count, type_of(buffer), 0, communicator_, native(request)));
    return request;
  }

 private:
  /// Values that are only moved need no more than a type of the right size.
  static MPI_Datatype type_of(const Mpi::Buffer& buffer) {
    switch (buffer.element_bytes) {
      case 1:
        return MPI_UINT8_T;
      case 2:
        return MPI_UINT16_T;
      case 4:
        return MPI_UINT32_T;
      case 8:
        return MPI_UINT64_T;
      default:
        throw Error("a collective between machines cannot send elements of {} bytes", buffer.element_bytes);
    }
  }

  MPI_Comm communicator_{};
};

class Library final : public Mpi {
 public:
  std::unique_ptr<Communicator> communicator(const std::vector<int>& ranks) override {
    return std::make_unique<Collectives>(ranks);
  }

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

  std::optional<int> receive_report(std::span<char> bytes) override { return receive_from_any(kReportTag, bytes); }

  void ping_all() override {
    for (int rank = 0; rank < membership().size; ++rank) notify(rank, kPingTag);
  }

  void answer_pings() override {
    while (const std::optional<int> rank = receive_from_any(kPingTag)) notify(*rank, kAnswerTag);
  }

  std::vector<int> unresponsive_ranks() override {
    std::vector<int> ranks(static_cast<size_t>(membership().size));
    std::iota(ranks.begin(), ranks.end(), 0);
    while (const std::optional<int> rank = receive_from_any(kAnswerTag)) std::erase(ranks, *rank);
    return ranks;
  }

 private:
  Membership connect() override {
    pin_algorithms();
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
    int first_on_host = own.rank;
    check(MPI_Bcast(&first_on_host, 1, MPI_INT, 0, host));
    own.hosts.resize(static_cast<size_t>(own.size));
    check(MPI_Allgather(&first_on_host, 1, MPI_INT, own.hosts.data(), 1, MPI_INT, MPI_COMM_WORLD));
    own.ranks_on_our_cores = ranks_on_our_cores(host, own.size_on_host);
    check(MPI_Comm_free(&host));
    return own;
  }
};

}  // namespace
}  // namespace stoker

stoker::Mpi* stoker_mpi() {
  static stoker::Library library;
  return &library;
}
