#pragma once

#include "stoker/trainer/trainer.h"

namespace stoker {

/// Logs the run's data, model, hardware and training settings, and warns about slow configurations.
void announce(const Trainer& trainer);

}  // namespace stoker
