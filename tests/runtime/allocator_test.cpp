#include "stoker/runtime/allocator.h"

#include "tests/support/checks.h"

namespace stoker::test {
namespace {

TEST(Allocator, CountsBytesExactlyAndReusesBlocks) {
  install_caching_allocator();
  reset_peak_memory();
  const int64_t before = memory_use().live;
  const void* first = at::empty({1000}, at::kFloat).data_ptr();
  const at::Tensor second = at::empty({999}, at::kFloat);
  EXPECT_EQ(second.data_ptr(), first);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first) % 64, 0);
  EXPECT_EQ(memory_use().live - before, 3996);
  EXPECT_EQ(memory_use().peak - before, 4000);
}

TEST(Allocator, EverChangingSizesDoNotPileUp) {
  install_caching_allocator();
  for (int64_t megabytes = 1; megabytes <= 200; ++megabytes) at::empty({megabytes << 20}, at::kByte);
  EXPECT_LT(memory_use().cached, int64_t{500} << 20);
}

TEST(Allocator, SaysWhatDidNotFit) {
  install_caching_allocator();
  EXPECT_THAT([] { at::empty({int64_t{1} << 50}, at::kByte); },
              ::testing::ThrowsMessage<OutOfMemory>(mentions("does not fit")));
}

}  // namespace
}  // namespace stoker::test
