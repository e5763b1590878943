#include "stoker/base/process.h"

#include <gtest/gtest.h>

#include <csignal>

namespace stoker {
namespace {

TEST(Process, GetsASignalThatIsSentAtOnce) {
  const auto before = std::signal(SIGTERM, [](int /*number*/) {});
  for (int attempt = 0; attempt < 200 && !HasFailure(); ++attempt) {
    Process child({"sleep", "10"});
    child.signal(SIGTERM);
    EXPECT_EQ(child.wait(), 128 + SIGTERM);
  }
  std::signal(SIGTERM, before);
}

}  // namespace
}  // namespace stoker
