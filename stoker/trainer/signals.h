#pragma once

namespace stoker {

/// While a `SignalCatcher` exists, termination signals are recorded instead of ending the process. It always catches
/// SIGINT, SIGTERM and SIGUSR1. It catches SIGHUP, SIGQUIT, SIGUSR2, SIGXCPU, SIGALRM and SIGPWR unless the program
/// ignores or handles them. Ctrl-C pressed a second or more after the first signal does end the process.
class SignalCatcher {
 public:
  SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher();

  /// Returns the first signal that was caught, or 0.
  static int caught();
  /// Whether `signal` is one of the signals that a `SignalCatcher` can catch.
  static bool catches(int signal);
};

}  // namespace stoker
