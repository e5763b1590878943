#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stoker {

/// Returns the value of an environment variable, or an empty string if it is not set.
std::string environment_variable(const char* name);

/// Returns the path of the program `name` on the PATH, or nothing if it is not there.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct ProcessOptions {
  std::filesystem::path folder;  ///< The child's working directory. The default is the parent's.
  /// A file for the child's standard output. The default is the parent's stream.
  std::filesystem::path output;
  std::filesystem::path errors;          ///< A file for the child's standard error. The default is `output`.
  std::vector<std::string> environment;  ///< These NAME=value pairs add to or override the parent's environment.
};

/// A child process, started without a shell and in its own process group, so that Ctrl-C reaches only the parent. The
/// destructor kills the child if it is still running. The child gets SIGTERM if the thread that started it dies.
class Process {
 public:
  explicit Process(std::vector<std::string> command, ProcessOptions options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  void signal(int number) const;
  /// Waits for the process to end and returns its exit status as a shell does: 128 + N if signal N ended it.
  int wait();
  /// Returns the exit status if the process has ended, and nothing otherwise. It does not block.
  std::optional<int> poll();

 private:
  void reap(int flags);

  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace stoker
