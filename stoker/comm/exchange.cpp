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

/// MPI counts in an int, so a longer message goes in pieces, which arrive in order.
constexpr size_t kLongestMessage = size_t{1} << 30;
/// A peer that is this late is busy with something else, and may need our core for it.
constexpr double kEagerSeconds = 0.005;
/// Naps grow with the wait, but a long message moves on only between them.
constexpr double kLongestNapSeconds = 2e-4;

template <class Byte>
std::span<Byte> piece_of(std::span<Byte> bytes, size_t offset) {
  return bytes.subspan(offset, std::min(kLongestMessage, bytes.size() - offset));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): with a message under way, the messenger exists already.
Exchange::~Exchange() {
  // Only after a failure is anything left, and its memory is about to go.
  for (const Message& message : pending_) messenger().cancel(message.request);
}

void Exchange::send(int peer, std::span<const char> bytes) {
  traffic::count(std::ssize(bytes));
  for (size_t offset = 0; offset < bytes.size(); offset += kLongestMessage)
    pending_.push_back({peer, messenger().send(peer, tag_, piece_of(bytes, offset))});
}

void Exchange::receive(int peer, std::span<char> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kLongestMessage)
    pending_.push_back({peer, messenger().receive(peer, tag_, piece_of(bytes, offset))});
}

bool Exchange::poll() {
  while (!pending_.empty() && messenger().is_done(pending_.back().request)) pending_.pop_back();
  return pending_.empty();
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
    for (Message& message : pending_) {
      if (!messenger().is_done(message.request)) silent.insert(message.peer);
    }
    if (silent.empty()) continue;
    throw Error(
        "no answer from rank {} for {}; it hangs or cannot be reached. If it is only slow, raise parallel.timeout",
        fmt::join(silent, " or "), format_seconds(Job::timeout_seconds()));
  }
}

}  // namespace stoker
