#include "stoker/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void inherit_environment(std::vector<std::string>& variables) {
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const std::string& own) { return own.starts_with(name); })) {
      variables.emplace_back(variable);
    }
  }
}

}  // namespace

std::optional<fs::path> find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  for (const std::string& folder : split(path == nullptr ? "" : path, ':')) {
    fs::path candidate = fs::path(folder) / name;
    if (!folder.empty() && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return std::nullopt;
}

Process::Process(std::vector<std::string> command, ProcessOptions options) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND;
  const fs::path& errors = options.errors.empty() ? options.output : options.errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!options.output.empty()) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, options.output.c_str(), kFlags, 0666);
  }
  if (!errors.empty()) posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), kFlags, 0666);
  if (!options.folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, options.folder.c_str());
  inherit_environment(options.environment);

  const int error = posix_spawnp(&id_, command.front().c_str(), &actions, nullptr, null_terminated(command).data(),
                                 null_terminated(options.environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error("cannot start {}: {}", command.front(), std::generic_category().message(error));
}

Process::~Process() {
  signal(SIGKILL);
  reap(0);
}

void Process::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

int Process::wait() {
  reap(0);
  return status_.value_or(1);
}

std::optional<int> Process::poll() {
  reap(WNOHANG);
  return status_;
}

void Process::reap(int flags) {
  while (!status_) {
    int raw = 0;
    const pid_t reaped = ::waitpid(id_, &raw, flags);
    if (reaped == id_) {
      status_ = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    } else if (reaped == 0 || errno != EINTR) {
      return;
    }
  }
}

}  // namespace stoker
