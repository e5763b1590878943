#pragma once

#include <cstdint>
#include <string>

namespace stoker {

/// How a call of `train` ended.
struct Outcome {
  enum class Ending : uint8_t { kFinished, kAlreadyFinished, kStopped, kSignalled };

  Ending ending = Ending::kFinished;
  int64_t step = 0;
  std::string summary;  ///< One line for people.
  int signal = 0;       ///< The one that paused the run.
};

}  // namespace stoker
