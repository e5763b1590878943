#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>

/// These functions write to standard output. A write that fails makes the command fail.
namespace stoker::cli {

/// Writes and flushes text, with its control characters escaped and without wrapping it. Throws if the write fails.
void print_text(std::string_view text);

/// Writes one line without wrapping it. Use this for paths, JSON and anything else that is copied or parsed.
inline void print_line(const std::string& line) { print_text(line + '\n'); }

template <class First, class... Rest>
void print_line(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  print_line(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}

/// Escapes control characters and, if standard output is a terminal, wraps the text to its width. For `continuation`,
/// see `wrap`.
std::string fit_to_stdout(std::string_view text, std::optional<std::string_view> continuation = std::nullopt);

/// Writes one line of prose, which is wrapped if standard output is a terminal.
inline void print_wrapped(std::string_view line, std::optional<std::string_view> continuation = std::nullopt) {
  print_line(fit_to_stdout(line, continuation));
}

/// Keeps the process running if the reader of its output goes away, as `head` does. `train` and `sweep` call this,
/// because their results go to a folder and matter more than what they print.
void ignore_broken_pipe();

/// Writes and flushes text without throwing. A broken pipe is ignored, and `finish_output` reports any other failure.
void print_deferring_errors(const std::string& text);

/// Flushes the output, and throws if any write has failed.
void finish_output();

}  // namespace stoker::cli
