#include "stoker/comm/mpi_exchange.h"

#include <algorithm>
#include <array>
#include <set>
#include <thread>

#include "stoker/base/error.h"
#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"
#include "stoker/comm/job.h"
#include "stoker/comm/traffic.h"

namespace stoker {
namespace {

/// MPI counts in an int, so a longer message goes in pieces, which arrive in order.
constexpr size_t kLongestMessage = size_t{1} << 30;
/// A peer that is this late is busy with something else, and may need our core for it.
constexpr double kEagerSeconds = 0.005;
/// Naps grow with the wait, but a long message moves on only between them.
constexpr double kLongestNapSeconds = 2e-4;

}  // namespace

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("the link to another rank failed: {}", text.data());
}

Exchange::~Exchange() {
  // Only after a failure is anything left, and its memory is about to go.
  for (MPI_Request& request : requests_) {
    if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
  }
}

void Exchange::send(int peer, std::span<const char> bytes) {
  traffic::count(std::ssize(bytes));
  for (size_t offset = 0; offset < bytes.size(); offset += kLongestMessage) {
    const auto size = static_cast<int>(std::min(kLongestMessage, bytes.size() - offset));
    peers_.push_back(peer);
    check_mpi(MPI_Isend(&bytes[offset], size, MPI_BYTE, peer, tag_, MPI_COMM_WORLD, &requests_.emplace_back()));
  }
}

void Exchange::receive(int peer, std::span<char> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kLongestMessage) {
    const auto size = static_cast<int>(std::min(kLongestMessage, bytes.size() - offset));
    peers_.push_back(peer);
    check_mpi(MPI_Irecv(&bytes[offset], size, MPI_BYTE, peer, tag_, MPI_COMM_WORLD, &requests_.emplace_back()));
  }
}

bool Exchange::poll() {
  int done = 0;
  check_mpi(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE));
  if (done != 0) {
    requests_.clear();
    peers_.clear();
  }
  return done != 0;
}

void Exchange::wait() {
  const Stopwatch waited;
  while (!poll()) {
    if (waited.seconds() < kEagerSeconds) {
      std::this_thread::yield();
      continue;
    }
    Job::throw_reported_failure();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited.seconds() / 250, kLongestNapSeconds)));
    if (waited.seconds() < Job::timeout_seconds()) continue;

    std::set<int> silent;
    for (size_t i = 0; i < requests_.size(); ++i) {
      int done = 0;
      check_mpi(MPI_Test(&requests_[i], &done, MPI_STATUS_IGNORE));
      if (done == 0) silent.insert(peers_[i]);
    }
    if (silent.empty()) continue;
    throw Error(
        "no answer from rank {} for {}; it hangs or cannot be reached. If it is only slow, raise parallel.timeout",
        fmt::join(silent, " or "), format_seconds(Job::timeout_seconds()));
  }
}

}  // namespace stoker
