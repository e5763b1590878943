// libFuzzer's entry. The variable STOKER_FUZZ_TARGET names one of `fuzz_targets`; `./dev fuzz` sets it.
#include "stoker/base/error.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  static const auto kTarget = stoker::test::fuzz_targets().at(stoker::environment_variable("STOKER_FUZZ_TARGET"));
  stoker::log::set_muted(true);
  try {
    kTarget({reinterpret_cast<const char*>(data), size});
  } catch (const stoker::InputError&) {
    return 0;
  }
  return 0;
}
