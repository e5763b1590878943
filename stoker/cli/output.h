#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

/// Standard output. A write that fails makes the command fail.
namespace stoker::cli {

/// Writes text at once, with its control codes escaped, and throws if that fails.
void print_text(std::string_view text);

inline void print_line(const std::string& line) { print_text(line + '\n'); }

template <class First, class... Rest>
void print_line(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  print_line(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}

/// For `train` and `sweep`, whose results are in their folders and must not be given up for the sake of a line. From
/// now on, a reader that goes away, as `head` does, neither ends the process nor counts as a failure.
void outlive_readers();
/// Writes text at once. A failure shows only in `finish_output`.
void print_and_go_on(const std::string& text);

/// Flushes the output, and throws if any write has failed.
void finish_output();

}  // namespace stoker::cli
