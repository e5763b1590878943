#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace stoker {

/// Carries tagged messages between the ranks of a job. Messages with the same two ranks and tag arrive in order. One
/// thread uses it at a time, and a failure throws.
///
/// Ranks that Stoker starts on one machine use shared memory, and those of `mpirun` or `srun` use MPI.
class Messenger {
 public:
  /// The most that a failure report may hold. That is short enough for MPI to send it without the receiver's help.
  static constexpr size_t kMostReportBytes = 3200;

  struct Membership {
    int rank;
    int size;
    int rank_on_host;
    int size_on_host;
    int first_on_host;
    int64_t ranks_on_our_cores;  ///< All of the host's, unless the launcher has bound each to its own.
  };

  /// The handle of a message that is under way.
  struct alignas(void*) Request : std::array<std::byte, sizeof(void*)> {};

  virtual ~Messenger() = default;

  /// Joins the other ranks.
  virtual Membership start() = 0;
  /// Returns when all ranks have called it.
  virtual void finish() noexcept = 0;
  /// Ends the whole job with an exit status.
  virtual void abort(int status) noexcept = 0;

  /// A message has at most 2 GB. Its memory must stay until the request is done or cancelled.
  virtual Request send(int peer, int tag, std::span<const char> bytes) = 0;
  virtual Request receive(int peer, int tag, std::span<char> bytes) = 0;
  /// Unless the request is done, this moves all messages on. It may be asked again about a request that is done.
  virtual bool is_done(Request& request) = 0;
  virtual void cancel(Request request) noexcept = 0;

  /// Sends rank 0 a report of why this rank has failed, ahead of any other messages.
  virtual Request send_report(std::span<const char> bytes) = 0;
  /// Takes a report if one is waiting, and returns the rank that sent it.
  virtual std::optional<int> receive_report(std::span<char> bytes) = 0;
};

/// The messenger of this process, which must be one of several ranks.
Messenger& messenger();

}  // namespace stoker
