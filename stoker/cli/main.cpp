#include <cstdio>
#include <cstdlib>

#include "stoker/cli/cli.h"
#include "stoker/trainer/builtins.h"

int main(int argc, char** argv) {
  const int status = stoker::run_command(argc, argv, stoker::builtin_components());
  std::fflush(nullptr);
  std::_Exit(status);  // Unregistering LibTorch's operators at exit would take a sixth of a short command's time.
}
