// The stoker command with the toy components, as a user's own main would be. Tests run it on several ranks.
#include "stoker/cli/cli.h"
#include "tests/support/toys.h"

int main(int argc, char** argv) { return stoker::run_command(argc, argv, stoker::test::toy_components()); }
