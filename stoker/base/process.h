#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stoker {

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// Looks a program up on the PATH.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct ProcessOptions {
  std::filesystem::path folder;          ///< Where it starts; by default, here.
  std::filesystem::path output;          ///< A file for its standard output; by default, ours.
  std::filesystem::path errors;          ///< A file for its standard error; by default, as `output`.
  std::vector<std::string> environment;  ///< NAME=value, laid over ours.
};

/// A child process, started without a shell and in a process group of its own, so that Ctrl-C reaches only us.
/// It is killed if it is still running when this object goes, and gets SIGTERM if the thread that made it dies.
class Process {
 public:
  explicit Process(std::vector<std::string> command, ProcessOptions options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  void signal(int number) const;
  /// The exit status as a shell gives it: 128 + the signal if one ended the process.
  int wait();
  /// The exit status if the process has ended.
  std::optional<int> poll();

 private:
  void reap(int flags);

  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace stoker
