#include "stoker/trainer/signals.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace stoker {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGUSR1};

std::atomic<int> first_signal;
std::atomic<int64_t> first_signal_milliseconds;
std::array<struct sigaction, kSignals.size()> previous_actions;

void note(int signal) {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (first_signal == 0) {
    first_signal_milliseconds = now;
    first_signal = signal;
  } else if (signal == SIGINT && now - first_signal_milliseconds >= 1000) {
    // Sooner than that, it is the same key press, passed on by a parent as well.
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

}  // namespace

SignalCatcher::SignalCatcher() {
  first_signal = 0;
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &action, &previous_actions[i]);
}

SignalCatcher::~SignalCatcher() {
  for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &previous_actions[i], nullptr);
  first_signal = 0;
}

int SignalCatcher::caught() { return first_signal; }

}  // namespace stoker
