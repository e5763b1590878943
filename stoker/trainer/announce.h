#pragma once

#include "stoker/trainer/trainer.h"

namespace stoker {

/// Logs what is about to be trained, and on what.
void announce(const Trainer& trainer);

}  // namespace stoker
