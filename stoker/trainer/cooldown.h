#pragma once

#include "stoker/trainer/trainer.h"

namespace stoker {

/// Returns the validation metrics of a paused run after a cooldown: a quarter as many steps again, which pass through
/// the whole rest of the learning-rate schedule. Without that, a run with a high rate looks worse than it will end.
///
/// It returns null if a signal arrives, or after a warning that says why this run cannot cool down. It changes the
/// weights in `setup`, so the trainer must not run or save afterwards. It is a collective.
Metrics cool_down(Setup& setup, const Trainer& trainer);

}  // namespace stoker
