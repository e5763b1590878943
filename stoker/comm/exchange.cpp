#include "stoker/comm/exchange.h"

#include <algorithm>

#include "stoker/comm/traffic.h"
#include "stoker/comm/wait.h"

namespace stoker {
namespace {

/// MPI's counts are ints, so a longer message is sent in chunks, which arrive in order.
constexpr size_t kMaxChunkBytes = size_t{1} << 30;

template <class Byte>
std::span<Byte> chunk_at(std::span<Byte> bytes, size_t offset) {
  return bytes.subspan(offset, std::min(kMaxChunkBytes, bytes.size() - offset));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): with a message under way, the messenger exists already.
Exchange::~Exchange() {
  // Messages are still pending only after a failure, and their memory is about to be freed.
  for (const Messenger::Request& request : pending_) messenger().cancel(request);
}

void Exchange::send(int peer, std::span<const char> bytes) {
  traffic::count({std::ssize(bytes)});
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxChunkBytes)
    pending_.push_back(messenger().send(peer, tag_, chunk_at(bytes, offset)));
}

void Exchange::receive(int peer, std::span<char> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxChunkBytes)
    pending_.push_back(messenger().receive(peer, tag_, chunk_at(bytes, offset)));
}

bool Exchange::poll() {
  while (!pending_.empty() && messenger().is_done(pending_.back())) pending_.pop_back();
  return pending_.empty();
}

void Exchange::wait() {
  wait_until([this] { return poll(); });
}

}  // namespace stoker
