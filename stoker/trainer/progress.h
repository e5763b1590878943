#pragma once

#include "stoker/config/duration.h"
#include "stoker/hooks/record.h"

namespace stoker {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Position, steps, samples, epochs, seconds, tokens)

/// The state that the training loop carries from one step to the next. All of it is saved in a checkpoint.
struct Progress {
  Position now;
  Position logged;     ///< The position at which training metrics were last logged.
  Position evaluated;  ///< The position of the last evaluation.
  Position saved;      ///< The position of the last step checkpoint, not counting autosaves.
  Measurements since_logged;
  Measurements this_epoch;
  double lr = 0;                ///< The learning rate of the last step.
  Json gradient_norm;           ///< The gradient norm of the last step, or null if that step was skipped.
  std::string last_evaluation;  ///< The metrics of the last evaluation, as human-readable text.

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Progress, now, logged, evaluated, saved, since_logged, this_epoch, lr,
                                              gradient_norm, last_evaluation)
};

}  // namespace stoker
