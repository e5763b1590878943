#pragma once

#include "stoker/base/registry.h"

namespace stoker {

struct Recipe;

/// The whole `stoker` command, for the components in `registry`. Returns the exit status: 0 when done, 2 for a bad
/// recipe or input, 1 for any other failure, and 128 + the signal after saving on one. For several ranks it starts this
/// program again, so call it once, at the end of `main`.
int run_command(int argc, const char* const* argv, const Registry& registry);

/// The same with the built-in components and a recipe that was made in code, which commands know by its `name`.
/// Arguments without a subcommand are those of `train NAME`.
int run_command(int argc, const char* const* argv, const Recipe& recipe);

}  // namespace stoker
