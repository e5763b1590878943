#include "stoker/cli/output.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "stoker/base/error.h"
#include "stoker/base/unicode.h"

namespace stoker::cli {
namespace {

int first_error = 0;

void write(const std::string& text) {
  if ((std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) && first_error == 0)
    first_error = errno;
}

}  // namespace

void print_text(std::string_view text) {
  write(printable(text));
  finish_output();
}

void outlive_readers() { std::signal(SIGPIPE, SIG_IGN); }

void print_and_go_on(const std::string& text) {
  write(printable(text));
  if (first_error != EPIPE) return;
  first_error = 0;
  std::clearerr(stdout);
}

void finish_output() {
  write("");
  if (first_error == 0 && std::ferror(stdout) == 0) return;
  throw Error("cannot write to standard output: {}",
              std::generic_category().message(first_error == 0 ? EIO : first_error));
}

}  // namespace stoker::cli
