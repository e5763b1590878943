#pragma once

#include "stoker/config/registry.h"

namespace stoker {

struct Recipe;

/// Runs the `stoker` command with the components in `registry`, and returns its exit status: 0 on success, 2 for a bad
/// recipe or input, 1 for any other failure, and 128 plus the signal's number if a signal made it save and stop.
/// To run several ranks it starts this program again, so call it only once, at the end of `main`.
int run_command(int argc, const char* const* argv, const Registry& registry);

/// Runs the `stoker` command with the built-in components and a recipe that was made in code. Commands refer to the
/// recipe by its `name`. If the arguments have no subcommand, they are passed to `train NAME`.
int run_command(int argc, const char* const* argv, const Recipe& recipe);

}  // namespace stoker
