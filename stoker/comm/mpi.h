#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace stoker {

/// All that we ask of MPI. Peers are ranks of the job, and a failure throws.
///
/// It lives in a module of its own, because merely loading Open MPI's network libraries takes up to half a second and
/// rewrites the C library's `mmap`. A single process is spared both.
class Mpi {
 public:
  struct Membership {
    int rank;
    int size;
    int rank_on_host;
    int size_on_host;
    int first_on_host;
    int64_t ranks_on_our_cores;  ///< All of the host's, unless the launcher has bound each to its own.
  };

  /// A message that is under way: room for MPI's own handle.
  struct alignas(void*) Request : std::array<std::byte, sizeof(void*)> {};

  virtual ~Mpi() = default;

  virtual std::string version() const = 0;
  virtual std::string library_file() const = 0;

  virtual Membership start() = 0;
  virtual void finish() noexcept = 0;
  virtual void abort(int status) noexcept = 0;

  /// At most 2 GB. The memory must stay until the request is done or cancelled.
  virtual Request send(int peer, int tag, std::span<const char> bytes) = 0;
  virtual Request receive(int peer, int tag, std::span<char> bytes) = 0;
  /// Moves all messages on. It may be asked again about a request that is done.
  virtual bool is_done(Request& request) = 0;
  virtual void cancel(Request request) noexcept = 0;
  /// Takes a message from any peer if one is waiting, and returns that peer.
  virtual std::optional<int> try_receive(int tag, std::span<char> bytes) = 0;
};

/// Loads the module on first use.
Mpi& mpi();

}  // namespace stoker

/// The module's only export.
extern "C" stoker::Mpi* stoker_mpi();
