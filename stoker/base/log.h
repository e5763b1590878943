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

/// Whether standard error is a terminal that can redraw a line.
bool is_interactive();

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
