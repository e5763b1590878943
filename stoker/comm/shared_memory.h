#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "stoker/comm/messenger.h"

namespace stoker {

/// The shared memory through which the ranks on one machine communicate. It has no name in any file system and needs no
/// socket: the launcher creates it, and its children inherit the descriptor.
class SharedMemory {
 public:
  /// A ring buffer that carries a stream of bytes from one rank to another.
  class Ring {
   public:
    /// Copies as many of the bytes as there is room for, and returns their number. Only the sender calls it.
    size_t write(std::span<const char> bytes) const;
    /// Fills as much of `bytes` as has arrived, and returns that number. Only the receiver calls it.
    size_t read(std::span<char> bytes) const;

   private:
    friend class SharedMemory;
    /// The total bytes written and read so far, each in its own cache line.
    struct Counters {
      alignas(64) std::atomic<size_t> written;
      alignas(64) std::atomic<size_t> read;
    };

    Counters* counters_ = nullptr;
    std::span<char> data_;
  };

  /// The slot in which one rank leaves its failure report, and its answer to a ping.
  struct Mailbox {
    std::atomic<int> answered_ping;
    std::atomic<size_t> size;
    std::array<char, Messenger::kMaxReportBytes> bytes;
  };

  /// Creates the memory for a job.
  explicit SharedMemory(int ranks);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  /// Returns the NAME=value pairs that make a child process that rank of the job.
  std::vector<std::string> environment_for(int rank) const;
  /// Whether this process was started with the variables from `environment_for`.
  static bool is_inherited();

  int ranks() const { return ranks_; }
  Ring ring(int from, int to) const;
  Mailbox& mailbox(int rank) const;
  /// Returns the number of pings so far; see `Messenger::ping_all`.
  std::atomic<int>& pings() const { return header().pings; }
  void note_finished() const { ++header().finished; }
  /// Whether every rank has finished normally. If a rank exits before that, the others would wait for it.
  bool have_all_finished() const { return header().finished == ranks_; }

 private:
  friend Messenger& shared_memory_messenger();

  struct alignas(64) Header {
    std::atomic<int> finished;
    std::atomic<int> pings;
  };

  SharedMemory(int ranks, int descriptor);
  Header& header() const { return *reinterpret_cast<Header*>(memory_); }
  size_t ring_bytes() const;
  /// Returns the offset of ring `number`. The header and the mailboxes come before the rings.
  size_t ring_offset(int number) const;

  int ranks_;
  int descriptor_;
  char* memory_ = nullptr;
};

/// Returns the messenger of a rank that inherited a `SharedMemory`.
Messenger& shared_memory_messenger();

}  // namespace stoker
