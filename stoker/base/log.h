#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

/// Messages for people, on standard error. Safe to call from any thread.
namespace stoker::log {

enum class Level : uint8_t {
  kFileOnly,  ///< For what the user has been shown in another way.
  kInfo,
  kWarning,
};

void write(Level level, std::string_view message);

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kInfo, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kWarning, fmt::format(message, std::forward<Args>(args)...));
}

/// Drops all messages, as every rank but one does.
void set_muted(bool muted);

/// The width of the terminal that shows standard error; 0 if there is none that can redraw a line. A parent that
/// relays our output can say so in the variable `kColumnsVariable`.
int terminal_columns();
inline constexpr auto kColumnsVariable = "STOKER_TERMINAL_COLUMNS";

inline bool is_interactive() { return terminal_columns() > 0; }

/// Keeps one line below the messages, cut to the terminal's width; an empty one removes it.
/// Does nothing unless `is_interactive`.
void set_status(std::string line);

/// While it lives, messages are also kept for a file, with their times. Those from before `open` are not lost.
class FileCopy {
 public:
  FileCopy();
  FileCopy(const FileCopy&) = delete;
  FileCopy& operator=(const FileCopy&) = delete;
  ~FileCopy();

  void open(const std::filesystem::path& path);
};

}  // namespace stoker::log
