#include "stoker/cli/input.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "stoker/base/error.h"

namespace stoker::cli {

std::string read_some_input() {
  std::string bytes(1 << 16, '\0');
  ssize_t count = 0;
  while ((count = ::read(STDIN_FILENO, bytes.data(), bytes.size())) < 0) {
    if (errno != EINTR) throw InputError("cannot read standard input: {}", std::generic_category().message(errno));
  }
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

}  // namespace stoker::cli
