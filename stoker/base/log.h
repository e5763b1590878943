#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

/// These functions write messages for people to standard error. They are safe to call from any thread.
namespace stoker::log {

enum class Level : uint8_t {
  kFileOnly,  ///< The message goes only to the log file, because the user has seen it in another form.
  kInfo,
  kWarning,
};

/// Logs a message with its control characters escaped. It is wrapped on a terminal, but not in a pipe or a file.
void write(Level level, std::string_view message);

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kInfo, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kWarning, fmt::format(message, std::forward<Args>(args)...));
}

/// Turns all messages off or on. Every rank except the leader is muted.
void set_muted(bool muted);

/// Returns the width of the terminal that shows standard error, or 0 if there is no terminal that can redraw a line.
/// A parent process that relays our output passes its width in the environment variable `kColumnsVariable`.
int terminal_columns();
inline constexpr auto kColumnsVariable = "STOKER_TERMINAL_COLUMNS";

/// Returns whether standard error is shown on a terminal.
inline bool is_interactive() { return terminal_columns() > 0; }

/// Shows a status line below the messages, shortened to the terminal's width. An empty line removes it. This function
/// does nothing unless `is_interactive` is true.
void set_status(std::string line);

/// While a `FileCopy` exists, messages are also written to a file, with timestamps.
class FileCopy {
 public:
  FileCopy();
  FileCopy(const FileCopy&) = delete;
  FileCopy& operator=(const FileCopy&) = delete;
  ~FileCopy();

  /// Opens the file for appending, and writes the messages that were logged since this object was created.
  void open(const std::filesystem::path& path);
};

}  // namespace stoker::log
