#include "stoker/runtime/threads.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace stoker {
namespace {

class SharedWork : public testing::Test {
 protected:
  void SetUp() override { use_threads(3); }
  void TearDown() override { use_threads(usual_threads_); }

 private:
  int64_t usual_threads_ = at::get_num_threads();
};

TEST_F(SharedWork, EveryItemRunsOnceOnOneOfTheThreadsAskedFor) {
  struct Work {
    int64_t threads;
    int64_t count;
    int64_t grain;
  };
  for (const Work work : {Work{3, 0, 1}, {3, 1, 8}, {2, 1000, 7}, {3, 1000, 1}, {9, 100, 3}}) {
    std::vector<std::atomic<int>> calls(static_cast<size_t>(work.count));
    share_work(work.threads, work.count, work.grain, [&](int64_t thread, Range items) {
      EXPECT_LT(thread, work.threads);
      EXPECT_LE(items.size(), work.grain);
      for (int64_t item = items.begin; item < items.end; ++item) ++calls[static_cast<size_t>(item)];
    });
    EXPECT_EQ(std::ranges::count_if(calls, [](int made) { return made == 1; }), work.count);
  }
}

TEST_F(SharedWork, OthersFinishThePartOfAThreadThatIsHeldUp) {
  if (at::get_num_threads() == 1) GTEST_SKIP() << "OMP_THREAD_LIMIT allows only one thread.";
  constexpr int64_t kItems = 30;
  std::atomic<int64_t> finished = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  share_work(3, kItems, 1, [&](int64_t /*thread*/, Range items) {
    if (items.begin == 0) {
      while (finished < kItems - 1 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      EXPECT_EQ(finished, kItems - 1);
    }
    ++finished;
  });
}

}  // namespace
}  // namespace stoker
