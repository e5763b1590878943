#include <cstdio>
#include <cstdlib>

#include "stoker/cli/cli.h"
#include "stoker/trainer/builtins.h"

int main(int argc, char** argv) {
  const int status = stoker::run_command(argc, argv, stoker::builtin_components());
  std::fflush(nullptr);
  std::_Exit(status);  // LibTorch would take a sixth of a short command to unregister its operators.
}
