#include "stoker/cli/output.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "stoker/base/error.h"
#include "stoker/base/terminal.h"
#include "stoker/base/unicode.h"
#include "stoker/base/wrap.h"

namespace stoker::cli {
namespace {

int first_write_error = 0;

void write_stdout(const std::string& text) {
  if ((std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) &&
      first_write_error == 0)
    first_write_error = errno;
}

}  // namespace

void print_text(std::string_view text) {
  write_stdout(printable(text));
  finish_output();
}

std::string fit_to_stdout(std::string_view text, std::optional<std::string_view> continuation) {
  return wrap(printable(text), stdout_columns(), continuation);
}

void ignore_broken_pipe() { std::signal(SIGPIPE, SIG_IGN); }

void print_deferring_errors(const std::string& text) {
  write_stdout(printable(text));
  if (first_write_error != EPIPE) return;
  first_write_error = 0;
  std::clearerr(stdout);
}

void finish_output() {
  write_stdout("");
  if (first_write_error == 0 && std::ferror(stdout) == 0) return;
  throw Error("cannot write to standard output: {}",
              std::generic_category().message(first_write_error == 0 ? EIO : first_write_error));
}

}  // namespace stoker::cli
