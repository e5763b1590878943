#pragma once

#include "stoker/config/registry.h"

namespace stoker {

/// Returns a registry with all of Stoker's built-in components. Add your own to it with `Registry::add`.
Registry builtin_components();

}  // namespace stoker
