#pragma once

#include "stoker/trainer/checkpoint_folder.h"

namespace stoker {

/// The mean of the weights in the newest `count` checkpoints of steps, written beside them as `average-FIRST-LAST`
/// unless it is there. It has the newest one's state and whole numbers, and no optimizer state.
Checkpoint average_checkpoints(const CheckpointFolder& folder, int64_t count);

}  // namespace stoker
