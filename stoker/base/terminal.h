#pragma once

namespace stoker {

/// Returns the width of the terminal that a file descriptor writes to, or 0 for a pipe, a file or `TERM=dumb`.
int terminal_width(int descriptor);

/// Returns the width to which text for standard output should be wrapped, or 0 if it must not be wrapped.
int stdout_columns();

}  // namespace stoker
