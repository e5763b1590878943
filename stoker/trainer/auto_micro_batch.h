#pragma once

#include <vector>

#include "stoker/trainer/setup.h"

/// The implementation of `train.micro_batch_size: auto`.
namespace stoker {

/// Returns a JSON note with the chosen micro-batch size divided by `divisor`, and the settings that it was chosen for.
/// The note is null if the recipe does not use `auto`.
Json micro_batch_note(const Setup& setup, int64_t divisor = 1);

/// Chooses the engine's micro-batch size. If one of the `notes` from `micro_batch_note` was made with the current
/// settings, its size is reused, so that the run continues bit for bit. It is a collective.
void choose_micro_batch_size(Setup& setup, const BatchPlan& plan, const std::vector<Json>& notes);

}  // namespace stoker
