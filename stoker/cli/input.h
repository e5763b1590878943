#pragma once

#include <string>

namespace stoker::cli {

/// Returns what has arrived on standard input, and waits only if nothing has. The result is empty at the end.
std::string read_some_input();

}  // namespace stoker::cli
