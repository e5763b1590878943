#pragma once

namespace stoker {

/// While this lives, SIGINT, SIGTERM and SIGUSR1 are noted instead of ending the process. Ctrl-C pressed again a
/// second or more later does end it.
class SignalCatcher {
 public:
  SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher();

  /// The first signal that was noted, or 0.
  static int caught();
};

}  // namespace stoker
