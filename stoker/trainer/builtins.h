#pragma once

#include "stoker/base/registry.h"

namespace stoker {

/// A registry with every component that Stoker ships. Add your own to it in the same way.
Registry builtin_components();

}  // namespace stoker
