#include <cstdlib>

// The stoker command with the toy components, as a user's own main would be. Tests run it on several ranks.
#include "stoker/cli/cli.h"
#include "tests/support/simulated_gpu/simulated_gpu.h"
#include "tests/support/stock_resnet.h"
#include "tests/support/toys.h"

// The PyTorch 2.11 wheel exports copies of `std::filesystem::remove_all` that crash. These stand in for them, so every
// test in which this program deletes an old checkpoint shows that Stoker does not call that function.
// NOLINTBEGIN(misc-use-internal-linkage): they must be exported.
void crashing_remove_all() asm("_ZNSt10filesystem10remove_allERKNS_7__cxx114pathE");
void crashing_remove_all() { std::abort(); }
void crashing_remove_all_with_code() asm("_ZNSt10filesystem10remove_allERKNS_7__cxx114pathERSt10error_code");
void crashing_remove_all_with_code() { std::abort(); }
// NOLINTEND(misc-use-internal-linkage)

int main(int argc, char** argv) {
  if (const char* gpus = std::getenv("STOKER_SIMULATED_GPUS")) stoker::test::simulated_gpu::set_count(std::stoi(gpus));
  stoker::Registry registry = stoker::test::toy_components();
  registry.add<stoker::test::StockResNet>();
  return stoker::run_command(argc, argv, registry);
}
