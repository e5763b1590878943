#pragma once

#include <cstdlib>
#include <deque>
#include <list>
#include <memory>
#include <unordered_set>
#include <vector>

#include "stoker/comm/shared_memory.h"

namespace stoker {

/// Messages through the rings of a `SharedMemory`. Each travels as a header and then its bytes.
///
/// A rank reads a peer's ring only while it expects a message from that peer. So a sender that is far ahead waits for
/// room, and a message is copied to the heap only when it stands in front of one that is wanted.
class RingMessenger final : public Messenger {
 public:
  /// `memory` must outlive the messenger.
  RingMessenger(const SharedMemory& memory, int rank);

  Membership start() override;
  void finish() noexcept override;
  /// The launcher ends the other ranks when it sees this one exit.
  void abort(int status) noexcept override { std::_Exit(status); }

  Request send(int peer, int tag, std::span<const char> bytes) override;
  Request receive(int peer, int tag, std::span<char> bytes) override;
  bool is_done(Request& request) override;
  void cancel(Request request) noexcept override;

  Request send_report(std::span<const char> bytes) override;
  std::optional<int> receive_report(std::span<char> bytes) override;

 private:
  struct Header {
    int tag;
    uint32_t size;
  };

  struct Outgoing {
    uint64_t id;
    Header header;
    std::span<const char> bytes;
    size_t written = 0;  ///< Of the header and the bytes together.
  };

  /// A message that is expected, or that has begun to arrive, or both.
  struct Incoming {
    int tag;
    uint64_t id = 0;        ///< 0 until `receive` asks for the message.
    std::span<char> bytes;  ///< The caller's memory.
    bool has_begun = false;
    std::vector<char> early;  ///< Holds the message instead, if it began to arrive before it was asked for.
    size_t arrived = 0;
  };

  struct Peer {
    SharedMemory::Ring to;
    SharedMemory::Ring from;
    std::deque<Outgoing> outgoing;
    std::list<Incoming> incoming;
    Incoming* arriving = nullptr;  ///< Null between messages.
    Header header{};
    size_t header_bytes = 0;
    bool is_cut_off = false;  ///< A message was cancelled halfway, so the streams mean nothing any more.
  };

  uint64_t new_request();
  void push(Peer& peer);
  void pull(Peer& peer);
  /// Reads the next header, and finds the message's place. False if it has not arrived.
  static bool begin_message(Peer& peer);
  /// Hands over the messages that have both arrived and been asked for.
  void deliver(Peer& peer);

  const SharedMemory& memory_;
  int rank_;
  std::vector<Peer> peers_;
  std::unordered_set<uint64_t> pending_;
  uint64_t last_id_ = 0;
};

}  // namespace stoker
