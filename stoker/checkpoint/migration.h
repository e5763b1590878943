#pragma once

#include "stoker/base/json.h"

namespace stoker {

/// Upgrades the contents of a checkpoint's `state.json` to `kFormatVersion`. The file on disk is not changed.
void migrate_state(Json& state);

}  // namespace stoker
