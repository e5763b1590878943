#include "stoker/base/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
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

/// A file descriptor for a child's standard stream. An empty path opens nothing.
class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags)
      : number_(path.empty() ? -1 : ::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0 && !path.empty())
      throw Error("cannot open {}: {}", path.string(), std::generic_category().message(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  void install_as(int target) const {
    if (number_ >= 0) ::dup2(number_, target);
  }

 private:
  int number_;
};

/// Blocks all signals while it is in scope. Between `fork` and `execve` a child still has the parent's signal handlers,
/// which would swallow a signal that is meant to end the child.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void unblock_in_child() const {
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action{};
      if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) std::signal(number, SIG_DFL);
    }
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t before_{};
};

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

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<fs::path> find_program(const std::string& name) {
  for (const std::string& folder : split(environment_variable("PATH"), ':')) {
    fs::path candidate = fs::path(folder) / name;
    if (!folder.empty() && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return std::nullopt;
}

Process::Process(std::vector<std::string> command, ProcessOptions options) {
  const std::string& name = command.front();
  const std::optional<fs::path> program = name.find('/') == std::string::npos ? find_program(name) : name;
  if (!program || ::access(program->c_str(), X_OK) != 0) throw Error("cannot start {}: there is no such program", name);
  inherit_environment(options.environment);
  const std::vector<char*> arguments = null_terminated(command);
  const std::vector<char*> environment = null_terminated(options.environment);
  // The files are opened in the parent, so that they exist when the constructor returns.
  const Descriptor input("/dev/null", O_RDONLY);
  const Descriptor output(options.output, O_WRONLY | O_CREAT | O_APPEND);
  const Descriptor errors(options.errors.empty() ? options.output : options.errors, O_WRONLY | O_CREAT | O_APPEND);

  const pid_t parent = ::getpid();
  const BlockedSignals blocked;
  id_ = ::fork();
  if (id_ < 0) throw Error("cannot start {}: {}", name, std::generic_category().message(errno));
  if (id_ > 0) return;
  // After a multithreaded process forks, only system calls are safe in the child.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  std::signal(SIGTTOU, SIG_IGN);  // The child may write to the terminal, although it is not in the foreground.
  blocked.unblock_in_child();
  input.install_as(STDIN_FILENO);
  output.install_as(STDOUT_FILENO);
  errors.install_as(STDERR_FILENO);
  if (::getppid() == parent && (options.folder.empty() || ::chdir(options.folder.c_str()) == 0)) {
    ::execve(program->c_str(), arguments.data(), environment.data());
  }
  ::_exit(127);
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
