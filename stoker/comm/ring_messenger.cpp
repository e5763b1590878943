#include "stoker/comm/ring_messenger.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

#include "stoker/base/error.h"

namespace stoker {
namespace {

void expect_size(size_t expected, size_t sent) {
  if (expected != sent) throw Error("another rank sent {} bytes where {} were expected", sent, expected);
}

}  // namespace

RingMessenger::RingMessenger(const SharedMemory& memory, int rank) : memory_(memory), rank_(rank) {
  for (int peer = 0; peer < memory.ranks(); ++peer)
    peers_.push_back({memory.ring(rank, peer), memory.ring(peer, rank)});
}

Messenger::Membership RingMessenger::connect() {
  const int ranks = memory_.ranks();
  return {.rank = rank_,
          .size = ranks,
          .rank_on_host = rank_,
          .size_on_host = ranks,
          .hosts = std::vector<int>(static_cast<size_t>(ranks)),
          .ranks_on_our_cores = ranks};
}

void RingMessenger::finish() noexcept {
  memory_.note_finished();
  while (!memory_.have_all_finished()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

uint64_t RingMessenger::new_request() { return *pending_.insert(++last_id_).first; }

Messenger::Request RingMessenger::send(int peer, int tag, std::span<const char> bytes) {
  Peer& to = peers_.at(static_cast<size_t>(peer));
  const uint64_t id = new_request();
  to.outgoing.push_back({id, {tag, static_cast<uint32_t>(bytes.size())}, bytes});
  push(to);
  return std::bit_cast<Request>(id);
}

Messenger::Request RingMessenger::receive(int peer, int tag, std::span<char> bytes) {
  Peer& from = peers_.at(static_cast<size_t>(peer));
  auto message =
      std::ranges::find_if(from.incoming, [&](const Incoming& early) { return early.id == 0 && early.tag == tag; });
  if (message == from.incoming.end()) {
    message = from.incoming.insert(message, {tag});
  } else {
    expect_size(bytes.size(), message->early.size());
  }
  const uint64_t id = message->id = new_request();
  message->bytes = bytes;
  deliver(from);
  return std::bit_cast<Request>(id);
}

bool RingMessenger::is_done(Request& request) {
  const auto id = std::bit_cast<uint64_t>(request);
  if (!pending_.contains(id)) return true;
  for (Peer& peer : peers_) {
    push(peer);
    pull(peer);
  }
  return !pending_.contains(id);
}

void RingMessenger::push(Peer& peer) {
  for (; !peer.outgoing.empty() && !peer.is_broken; peer.outgoing.pop_front()) {
    auto& [id, header, bytes, written] = peer.outgoing.front();
    const std::span<const char> header_bytes(reinterpret_cast<const char*>(&header), sizeof header);
    if (written < sizeof header) written += peer.to.write(header_bytes.subspan(written));
    if (written >= sizeof header) written += peer.to.write(bytes.subspan(written - sizeof header));
    if (written < sizeof header + bytes.size()) return;
    pending_.erase(id);
  }
}

void RingMessenger::pull(Peer& peer) {
  const auto is_wanted = [](const Incoming& message) { return message.id != 0; };
  while (!peer.is_broken && std::ranges::any_of(peer.incoming, is_wanted)) {
    if (peer.arriving == nullptr && !begin_message(peer)) return;
    Incoming& message = *peer.arriving;
    const std::span<char> target = message.early.empty() ? message.bytes : message.early;
    message.arrived += peer.from.read(target.subspan(message.arrived));
    if (message.arrived < target.size()) return;
    peer.arriving = nullptr;
    deliver(peer);
  }
}

bool RingMessenger::begin_message(Peer& peer) {
  peer.header_bytes +=
      peer.from.read(std::span(reinterpret_cast<char*>(&peer.header), sizeof(Header)).subspan(peer.header_bytes));
  if (peer.header_bytes < sizeof(Header)) return false;
  peer.header_bytes = 0;
  const Header header = peer.header;
  auto message = std::ranges::find_if(
      peer.incoming, [&](const Incoming& wanted) { return !wanted.has_begun && wanted.tag == header.tag; });
  if (message == peer.incoming.end()) {
    message = peer.incoming.insert(message, {.tag = header.tag, .early = std::vector<char>(header.size)});
  } else {
    expect_size(message->bytes.size(), header.size);
  }
  message->has_begun = true;
  peer.arriving = &*message;
  return true;
}

void RingMessenger::deliver(Peer& peer) {
  peer.incoming.remove_if([&](const Incoming& message) {
    if (message.id == 0 || !message.has_begun || &message == peer.arriving) return false;
    std::ranges::copy(message.early, message.bytes.begin());
    pending_.erase(message.id);
    return true;
  });
}

void RingMessenger::cancel(Request request) noexcept {
  const auto id = std::bit_cast<uint64_t>(request);
  if (pending_.erase(id) == 0) return;
  for (Peer& peer : peers_) {
    peer.is_broken |= std::ranges::count(peer.outgoing, id, &Outgoing::id) > 0 ||
                      std::ranges::count(peer.incoming, id, &Incoming::id) > 0;
    if (!peer.is_broken) continue;
    peer.outgoing.clear();
    peer.incoming.clear();
  }
}

Messenger::Request RingMessenger::send_report(std::span<const char> bytes) {
  SharedMemory::Mailbox& mailbox = memory_.mailbox(rank_);
  const size_t size = std::min(bytes.size(), mailbox.bytes.size());
  std::copy_n(bytes.begin(), size, mailbox.bytes.begin());
  mailbox.size = size;
  return {};
}

std::optional<int> RingMessenger::receive_report(std::span<char> bytes) {
  for (int rank = 1; rank_ == 0 && rank < memory_.ranks(); ++rank) {
    SharedMemory::Mailbox& mailbox = memory_.mailbox(rank);
    if (const size_t size = mailbox.size.exchange(0); size > 0) {
      std::copy_n(mailbox.bytes.begin(), std::min(size, bytes.size()), bytes.begin());
      return rank;
    }
  }
  return std::nullopt;
}

std::vector<int> RingMessenger::unresponsive_ranks() {
  std::vector<int> ranks;
  for (int rank = 0; rank < memory_.ranks(); ++rank) {
    if (rank != rank_ && memory_.mailbox(rank).answered_ping < ping_) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace stoker
