#include "stoker/trainer/signals.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace stoker {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGQUIT, SIGUSR2, SIGXCPU, SIGALRM, SIGPWR};

constexpr size_t kAlwaysCaught = 3;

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
    // A SIGINT within a second of the first is the same key press, forwarded by a parent process.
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
  for (size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &previous_actions[i]);
    // Leave a signal alone if it is ignored, as SIGHUP is under `nohup`, or if the program has its own handler for it.
    // The first `kAlwaysCaught` signals are caught regardless.
    if (i < kAlwaysCaught || previous_actions[i].sa_handler == SIG_DFL || previous_actions[i].sa_handler == note)
      ::sigaction(kSignals[i], &action, nullptr);
  }
}

SignalCatcher::~SignalCatcher() {
  for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &previous_actions[i], nullptr);
  first_signal = 0;
}

int SignalCatcher::caught() { return first_signal; }

bool SignalCatcher::catches(int signal) { return std::ranges::count(kSignals, signal) > 0; }

}  // namespace stoker
