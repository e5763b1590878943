#pragma once

#include <cstdint>
#include <string>

#include "stoker/base/json.h"

namespace stoker {

/// How a call of `train` ended.
struct Outcome {
  enum class Ending : uint8_t { kFinished, kAlreadyFinished, kStopped, kSignalled };

  Ending ending = Ending::kFinished;
  int64_t step = 0;
  std::string summary;  ///< A one-line, human-readable description of the result.
  int signal = 0;       ///< The signal that paused the run, or 0.
  Json cooldown;        ///< The metrics after the cooldown that `RunOptions` asked for, or null.
};

}  // namespace stoker
