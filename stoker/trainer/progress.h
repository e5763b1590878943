#pragma once

#include "stoker/base/duration.h"
#include "stoker/trainer/record.h"

namespace stoker {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Position, steps, samples, epochs, seconds)

/// All that the training loop remembers from one step to the next. A checkpoint keeps it whole.
struct Progress {
  Position now;
  Position logged;  ///< Where each of these was last done.
  Position evaluated;
  Position saved;
  Stretch since_logged;
  Stretch this_epoch;
  double lr = 0;                ///< Of the last step.
  Json gradient_norm;           ///< Null if the step was skipped.
  std::string last_evaluation;  ///< Its metrics, for people.

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Progress, now, logged, evaluated, saved, since_logged, this_epoch, lr,
                                              gradient_norm, last_evaluation)
};

}  // namespace stoker
