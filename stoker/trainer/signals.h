#pragma once

namespace stoker {

/// While this lives, the signals that ask a process to end are noted instead: SIGINT, SIGTERM, SIGUSR1, and unless the
/// program ignores or handles them, SIGHUP, SIGQUIT, SIGUSR2, SIGXCPU, SIGALRM and SIGPWR. Ctrl-C pressed again a
/// second or more later does end it.
class SignalCatcher {
 public:
  SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher();

  /// The first signal that was noted, or 0.
  static int caught();
  static bool catches(int signal);
};

}  // namespace stoker
