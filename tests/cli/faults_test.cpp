#include <csignal>
#include <thread>

#include "stoker/base/random.h"
#include "stoker/checkpoint/selection.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Faults = WithRecipes;

/// A run that is far too long to finish during a test.
Words endless(const std::string& folder) {
  return {"train", "images.yaml", "--out", folder, "train.duration=1000000 steps"};
}

/// Takes a run a little further, and compares it with one that got there unbroken.
void expect_continues_exactly(const Words& options = {}) {
  const std::string stop = fmt::format("{} steps", select_checkpoint("run", "last").step() + 5);
  for (const char* folder : {"run", "whole"})
    ASSERT_EQ(stoker(endless(folder) + options + Words{"--stop-at", stop}).status, 0);
  expect_identical_runs("run", "whole");
}

TEST_F(Faults, KillsAtRandomMomentsChangeNothing) {
  const Words options{"checkpoint={every: 1 step, keep: 2, best: loss}"};
  for (int64_t kill = 0; kill < 20; ++kill) {
    Command command(endless("run") + options);
    command.await("training:");
    std::this_thread::sleep_for(std::chrono::microseconds(Random(0).below(kill, 150'000)));
    command.process().signal(SIGKILL);
    ASSERT_EQ(command.process().wait(), 128 + SIGKILL);
    EXPECT_THAT(command.errors(), Not(HasSubstr("damaged")));
  }
  expect_continues_exactly(options);
  EXPECT_EQ(names_in("run/checkpoints", /*hidden=*/true), names_in("whole/checkpoints"));
  EXPECT_EQ(select_checkpoint("run").fingerprint(), select_checkpoint("whole").fingerprint());
}

TEST_F(Faults, ASignalSavesFirst) {
  const Words options{"checkpoint.every=never"};
  int64_t step = 0;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGXCPU}) {
    Command command(endless("run") + options);
    command.await(" lr ");
    command.process().signal(signal);
    EXPECT_EQ(command.process().wait(), 128 + signal);
    EXPECT_GT(select_checkpoint("run").step(), step);
    step = select_checkpoint("run").step();
    EXPECT_THAT(command.output(), HasSubstr(fmt::format("interrupted and saved at step {} ", step)));
  }
  expect_continues_exactly(options);
}

TEST_F(Faults, TwoRunsCannotShareAFolder) {
  Command first(endless("run"));
  first.await("training:");
  for (const Words& second : {endless("run"), endless("run") + Words{"--fresh"}}) {
    const Result refused = stoker(second);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.errors, HasSubstr("another run is using run"));
  }
  EXPECT_FALSE(first.process().poll());
}

TEST_F(Faults, ALimitOnOpenMpsThreadsIsKeptTo) {
  const Result result = stoker({"train", "images.yaml", "train.threads=2"}, {"env", "OMP_THREAD_LIMIT=1"});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.errors, HasSubstr("on 1 CPU thread "));
}

TEST_F(Faults, AFullDiskLosesNoCheckpoint) {
  const Words options{"model=resnet8", "checkpoint.keep=1"};
  ASSERT_EQ(stoker(endless("run") + options + Words{"--stop-at", "4 steps"}).status, 0);
  // No file may grow past 100 kB, which a checkpoint's must.
  const Result full = stoker(endless("run") + options, {"sh", "-c", "ulimit -f 200 && exec \"$@\"", "sh"});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.errors, mentions("earlier ones are intact", "model.safetensors"));
  EXPECT_THAT(names_in("run/checkpoints", /*hidden=*/true), ElementsAre("step-4"));
  expect_continues_exactly(options);
}

}  // namespace
}  // namespace stoker::test
