#include "stoker/cli/cli.h"
#include "stoker/trainer/builtins.h"

int main(int argc, char** argv) { return stoker::run_command(argc, argv, stoker::builtin_components()); }
