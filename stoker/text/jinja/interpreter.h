#pragma once

#include <string>
#include <vector>

#include "stoker/text/jinja/syntax.h"

namespace stoker::jinja {

/// Runs a program, and returns its output. `globals` has the first value of each of the program's slots. A failure
/// causes an `InputError` that starts with `place` and the line.
TracedText run_program(const Program& program, std::vector<Value> globals, const std::string& place);

}  // namespace stoker::jinja
