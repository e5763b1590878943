#include "stoker/comm/wait.h"

#include <algorithm>
#include <thread>

#include "stoker/base/error.h"
#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"
#include "stoker/comm/collective.h"
#include "stoker/comm/job.h"

namespace stoker {
namespace {

/// A wait spins for this long and then sleeps. A peer that is this late is busy, and may need our core.
constexpr double kSpinSeconds = 0.005;
/// Sleeps get longer as the wait goes on. They are capped, because a long message makes progress only between them.
constexpr double kMaxSleepSeconds = 2e-4;
/// Each rank waits this much longer than the one before it, so that in a large job only a few of them ping the others.
constexpr double kStaggerSeconds = 0.1;
constexpr double kPingSeconds = 1;
constexpr size_t kMostRanksNamed = 8;

void pause(double waited_seconds) {
  Job::throw_reported_failure();
  messenger().answer_pings();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited_seconds / 250, kMaxSleepSeconds)));
}

[[noreturn]] void throw_timeout() {
  messenger().ping_all();
  for (const Stopwatch waited; waited.seconds() < kPingSeconds;) pause(kPingSeconds);
  const std::vector<int> ranks = messenger().unresponsive_ranks();
  const std::string time = format_seconds(Job::timeout_seconds());
  if (ranks.empty()) {
    throw Error(
        "all ranks have been waiting for each other for {}. If the network is only slow, raise parallel.timeout", time);
  }
  const size_t named = std::min(ranks.size(), kMostRanksNamed);
  throw Error(
      "no answer from rank {}{} for {}; it hangs or cannot be reached. If it is only slow, raise parallel.timeout",
      fmt::join(std::span(ranks).first(named), " or "),
      named < ranks.size() ? fmt::format(" or {} others", ranks.size() - named) : "", time);
}

}  // namespace

void wait_until(const std::function<bool()>& is_done) {
  for (const Stopwatch waited; !is_done(); Collective::advance_all()) {
    const double seconds = waited.seconds();
    if (seconds < kSpinSeconds) {
      std::this_thread::yield();
    } else if (seconds < Job::timeout_seconds() + kStaggerSeconds * messenger().membership().rank) {
      pause(seconds);
    } else {
      throw_timeout();
    }
  }
}

}  // namespace stoker
