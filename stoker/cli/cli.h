#pragma once

#include "stoker/base/registry.h"

namespace stoker {

/// The whole `stoker` command, for the components in `registry`. Returns the exit status: 0 when done, 2 for a bad
/// recipe or input, 1 for any other failure, and 128 + the signal after saving on one.
int run_command(int argc, const char* const* argv, const Registry& registry);

}  // namespace stoker
