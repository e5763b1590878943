#include "stoker/comm/exchange.h"

#include <algorithm>
#include <set>
#include <thread>

#include "stoker/base/error.h"
#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"
#include "stoker/comm/job.h"
#include "stoker/comm/traffic.h"

namespace stoker {
namespace {

/// MPI's counts are ints, so a longer message is sent in chunks, which arrive in order.
constexpr size_t kMaxChunkBytes = size_t{1} << 30;
/// A wait spins for this long and then sleeps. A peer that is this late is busy, and may need our core.
constexpr double kSpinSeconds = 0.005;
/// Sleeps get longer as the wait goes on. They are capped, because a long message makes progress only between them.
constexpr double kMaxSleepSeconds = 2e-4;

template <class Byte>
std::span<Byte> chunk_at(std::span<Byte> bytes, size_t offset) {
  return bytes.subspan(offset, std::min(kMaxChunkBytes, bytes.size() - offset));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): with a message under way, the messenger exists already.
Exchange::~Exchange() {
  // Messages are still pending only after a failure, and their memory is about to be freed.
  for (const Message& message : pending_) messenger().cancel(message.request);
}

void Exchange::send(int peer, std::span<const char> bytes) {
  traffic::count(std::ssize(bytes));
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxChunkBytes)
    pending_.push_back({peer, messenger().send(peer, tag_, chunk_at(bytes, offset))});
}

void Exchange::receive(int peer, std::span<char> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxChunkBytes)
    pending_.push_back({peer, messenger().receive(peer, tag_, chunk_at(bytes, offset))});
}

bool Exchange::poll() {
  while (!pending_.empty() && messenger().is_done(pending_.back().request)) pending_.pop_back();
  return pending_.empty();
}

void Exchange::wait() {
  const Stopwatch waited;
  while (!poll()) {
    if (waited.seconds() < kSpinSeconds) {
      std::this_thread::yield();
      continue;
    }
    Job::throw_reported_failure();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited.seconds() / 250, kMaxSleepSeconds)));
    if (waited.seconds() < Job::timeout_seconds()) continue;

    std::set<int> unresponsive;
    for (Message& message : pending_) {
      if (!messenger().is_done(message.request)) unresponsive.insert(message.peer);
    }
    if (unresponsive.empty()) continue;
    throw Error(
        "no answer from rank {} for {}; it hangs or cannot be reached. If it is only slow, raise parallel.timeout",
        fmt::join(unresponsive, " or "), format_seconds(Job::timeout_seconds()));
  }
}

}  // namespace stoker
