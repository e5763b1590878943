#include "stoker/base/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "stoker/base/process.h"

namespace stoker {

int terminal_width(int descriptor) {
  if (::isatty(descriptor) != 1 || environment_variable("TERM") == "dumb") return 0;
  winsize window{};
  return ::ioctl(descriptor, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

int stdout_columns() {
  // mpirun gives each rank a pseudo-terminal as standard output, even when its own output goes to a file.
  return environment_variable("OMPI_COMM_WORLD_SIZE").empty() ? terminal_width(STDOUT_FILENO) : 0;
}

}  // namespace stoker
