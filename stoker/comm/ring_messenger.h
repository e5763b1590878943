#pragma once

#include <cstdlib>
#include <deque>
#include <list>
#include <memory>
#include <unordered_set>
#include <vector>

#include "stoker/comm/shared_memory.h"

namespace stoker {

/// A `Messenger` that uses the ring buffers of a `SharedMemory`. Each message is written as a header and its bytes.
///
/// A rank reads a peer's ring only while it expects a message from that peer. So a sender that is far ahead waits for
/// space, and a message is copied to the heap only when it is queued in front of one that has been requested.
class RingMessenger final : public Messenger {
 public:
  /// `memory` must outlive the messenger.
  RingMessenger(const SharedMemory& memory, int rank);

  void finish() noexcept override;
  /// Exits this process. The launcher terminates the other ranks when it sees that.
  void abort(int status) noexcept override { std::_Exit(status); }

  Request send(int peer, int tag, std::span<const char> bytes) override;
  Request receive(int peer, int tag, std::span<char> bytes) override;
  bool is_done(Request& request) override;
  void cancel(Request request) noexcept override;

  Request send_report(std::span<const char> bytes) override;
  std::optional<int> receive_report(std::span<char> bytes) override;

  void ping_all() override { ping_ = ++memory_.pings(); }
  void answer_pings() override { memory_.mailbox(rank_).answered_ping = memory_.pings().load(); }
  std::vector<int> unresponsive_ranks() override;

 private:
  struct Header {
    int tag;
    uint32_t size;
  };

  struct Outgoing {
    uint64_t id;
    Header header;
    std::span<const char> bytes;
    size_t written = 0;  ///< The bytes written so far, including the header.
  };

  /// A message that is expected, or that has begun to arrive, or both.
  struct Incoming {
    int tag;
    uint64_t id = 0;        ///< This is 0 until `receive` asks for the message.
    std::span<char> bytes;  ///< The caller's memory.
    bool has_begun = false;
    std::vector<char> early;  ///< This buffers the message if it began to arrive before `receive` asked for it.
    size_t arrived = 0;
  };

  struct Peer {
    SharedMemory::Ring to;
    SharedMemory::Ring from;
    std::deque<Outgoing> outgoing;
    std::list<Incoming> incoming;
    Incoming* arriving = nullptr;  ///< The message that is being read, or null between messages.
    Header header{};
    size_t header_bytes = 0;
    bool is_broken = false;  ///< Whether a message was cancelled halfway, which leaves the streams unusable.
  };

  Membership connect() override;
  uint64_t new_request();
  void push(Peer& peer);
  void pull(Peer& peer);
  /// Reads the next header and finds where its message goes. Returns false if the header has not fully arrived.
  static bool begin_message(Peer& peer);
  /// Completes the requests whose messages have fully arrived.
  void deliver(Peer& peer);

  const SharedMemory& memory_;
  int rank_;
  std::vector<Peer> peers_;
  std::unordered_set<uint64_t> pending_;
  uint64_t last_id_ = 0;
  int ping_ = 0;
};

}  // namespace stoker
