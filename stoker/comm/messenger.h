#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace stoker {

/// Sends and receives tagged messages between the ranks of a job. Messages with the same sender, receiver and tag
/// arrive in order. Only one thread may use it at a time. A failure throws.
///
/// Ranks that Stoker starts on one machine use shared memory, and those of `mpirun` or `srun` use MPI.
class Messenger {
 public:
  /// The maximum size of a failure report. It is small enough for MPI to send eagerly, before the receiver asks for it.
  static constexpr size_t kMaxReportBytes = 3200;

  /// This process's rank in the job and on its host.
  struct Membership {
    int rank = 0;
    int size = 1;
    int rank_on_host = 0;
    int size_on_host = 1;
    std::vector<int> hosts;  ///< The id of each rank's host, which is the lowest rank on it.
    /// The number of ranks that share this rank's cores: all on the host, unless the launcher has bound each to its
    /// own.
    int64_t ranks_on_our_cores = 1;
  };

  /// The handle of a message that is in flight.
  struct alignas(void*) Request : std::array<std::byte, sizeof(void*)> {};

  virtual ~Messenger() = default;

  /// Connects to the other ranks. After that, `membership` describes them.
  void start() { membership_ = connect(); }
  const Membership& membership() const { return membership_; }
  /// Shuts down, and returns when all ranks have called it.
  virtual void finish() noexcept = 0;
  /// Ends the whole job with an exit status.
  virtual void abort(int status) noexcept = 0;

  /// Starts a non-blocking send or receive of at most 2 GB. The memory must stay valid until the request is done or
  /// cancelled.
  virtual Request send(int peer, int tag, std::span<const char> bytes) = 0;
  virtual Request receive(int peer, int tag, std::span<char> bytes) = 0;
  /// Returns whether the request is done, and makes progress on all messages if it is not. It may be called again for a
  /// request that is already done.
  virtual bool is_done(Request& request) = 0;
  virtual void cancel(Request request) noexcept = 0;

  /// Sends rank 0 a report of why this rank has failed, ahead of any other messages.
  virtual Request send_report(std::span<const char> bytes) = 0;
  /// Receives a failure report if one is waiting, and returns the rank that sent it.
  virtual std::optional<int> receive_report(std::span<char> bytes) = 0;

  /// Asks all ranks for a sign of life. A rank that waits for others gives one, and a rank that hangs does not. That
  /// finds the cause of a timeout, which is seldom the rank whose message is missing.
  virtual void ping_all() = 0;
  virtual void answer_pings() = 0;
  /// Returns the other ranks that have not answered `ping_all`.
  virtual std::vector<int> unresponsive_ranks() = 0;

 private:
  virtual Membership connect() = 0;

  Membership membership_;
};

/// Returns this process's messenger. The process must be one of several ranks.
Messenger& messenger();

}  // namespace stoker
