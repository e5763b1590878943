#pragma once

#include "stoker/checkpoint/checkpoint_folder.h"

namespace stoker {

/// Returns a checkpoint with the mean weights of the newest `count` step checkpoints, not counting autosaves. It is
/// written next to them as `average-FIRST-LAST`, unless it already exists. Its `state.json` and integer tensors come
/// from the newest checkpoint, and it has no optimizer state.
Checkpoint average_checkpoints(const CheckpointFolder& folder, int64_t count);

}  // namespace stoker
