#pragma once

#include "stoker/base/json.h"

namespace stoker {

/// Brings a checkpoint's `state.json` from the format that it was written in to `kFormatVersion`, in memory.
void migrate_state(Json& state);

}  // namespace stoker
