#include <csignal>
#include <fstream>
#include <thread>

#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using RankFaults = WithRecipes;

Words on_two_ranks(const std::string& folder, const std::string& duration = "1000000 steps") {
  return {"train", "images.yaml", "--out", folder, "train.duration=" + duration, "train.threads=1", "parallel.data=2"};
}

std::string contents(const fs::path& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\1');
  return text;
}

std::vector<pid_t> descendants(pid_t parent) {
  std::vector<pid_t> found;
  for (const fs::path& folder : fs::directory_iterator("/proc")) {
    if (contents(folder / "status").find(fmt::format("\nPPid:\t{}\n", parent)) == std::string::npos) continue;
    found.push_back(std::stoi(folder.filename()));
    std::ranges::copy(descendants(found.back()), std::back_inserter(found));
  }
  return found;
}

/// Sends a signal to one of the command's own ranks.
void signal_rank(Command& command, int rank, int signal) {
  for (const pid_t id : descendants(command.process().id())) {
    if (contents(fmt::format("/proc/{}/environ", id)).find(fmt::format("STOKER_RANK={}", rank)) == std::string::npos)
      continue;
    ::kill(id, signal);
    return;
  }
  FAIL() << "there is no rank " << rank;
}

void expect_all_gone(const std::vector<pid_t>& processes) {
  EXPECT_EQ(processes.size(), 2);
  const auto is_alive = [](pid_t id) {
    const std::string status = contents(fmt::format("/proc/{}/status", id));
    return !status.empty() && status.find("State:\tZ") == std::string::npos;
  };
  for (const Stopwatch waited; waited.seconds() < 20 && std::ranges::any_of(processes, is_alive);)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(std::ranges::none_of(processes, is_alive));
}

int64_t occurrences(const std::string& text, const std::string& word) {
  return std::ranges::count_if(split(text, '\n'),
                               [&](const std::string& line) { return line.find(word) != std::string::npos; });
}

TEST_F(RankFaults, ADeadRankEndsTheJob) {
  Command command(on_two_ranks("run"));
  command.await(" lr ");
  const std::vector<pid_t> processes = descendants(command.process().id());
  signal_rank(command, 1, SIGKILL);
  EXPECT_EQ(command.process().wait(), 1);
  EXPECT_THAT(command.errors(), HasSubstr("a rank died"));
  expect_all_gone(processes);
}

TEST_F(RankFaults, AHungRankIsNamedAfterTheTimeout) {
  for (const int rank : {1, 0}) {
    Command command(on_two_ranks("run") + Words{"parallel.timeout=2 seconds"});
    command.await(" lr ");
    const std::vector<pid_t> processes = descendants(command.process().id());
    signal_rank(command, rank, SIGSTOP);
    EXPECT_EQ(command.process().wait(), 1);
    EXPECT_THAT(command.errors(), mentions(fmt::format("no answer from rank {}", rank), "parallel.timeout"));
    expect_all_gone(processes);
  }
}

TEST_F(RankFaults, AHungRankIsNamedAlthoughTheLeaderWaitsForAnother) {
  Command command(on_two_ranks("run") + Words{"parallel={data: 4, timeout: 2 seconds}"});
  command.await(" lr ");
  signal_rank(command, 3, SIGSTOP);
  EXPECT_EQ(command.process().wait(), 1);
  EXPECT_THAT(command.errors(), mentions("no answer from rank 3 for"));
}

TEST_F(RankFaults, ABrokenSampleStopsTheRunOnlyAtItsOwnStep) {
  const Words settings{"train",
                       "tokens.yaml",
                       "--out",
                       "run",
                       "data.lengths=[2, 3, 4, 5, 6, 7, -1, 3]",
                       "loader.shuffle=false",
                       "parallel.data=2",
                       "train={batch_size: 2, eval_every: never, duration: 9 steps}"};
  EXPECT_EQ(toy_stoker(settings + Words{"--stop-at", "3 steps"}).status, 0);
  const Result result = toy_stoker(settings + Words{"--fresh"});
  EXPECT_THAT(result.errors, mentions("sample 6 is broken", "saved at step 3"));
}

TEST_F(RankFaults, KillingTheCommandLeavesNothingBehind) {
  Command command(on_two_ranks("run"));
  command.await("step 30 ");
  const std::vector<pid_t> processes = descendants(command.process().id());
  command.process().signal(SIGKILL);
  command.process().wait();
  const std::string stop = fmt::format("{} steps", select_checkpoint("run", "last").step() + 1);
  EXPECT_EQ(stoker(on_two_ranks("run") + Words{"--stop-at", stop}).status, 0);
  expect_all_gone(processes);
}

TEST_F(RankFaults, RestartsContinueFromTheNewestCheckpoint) {
  Command command(on_two_ranks("run") + Words{"--max-restarts", "1", "--fresh"});
  command.await("step 30 ");
  signal_rank(command, 0, SIGKILL);
  command.await("resuming from");
  command.process().signal(SIGTERM);
  ASSERT_EQ(command.process().wait(), 128 + SIGTERM) << command.errors();
  EXPECT_THAT(command.errors(), HasSubstr("restart 1 of 1"));
  EXPECT_FALSE(fs::exists("run.old"));

  const std::string stop = fmt::format("{} steps", select_checkpoint("run", "last").step() + 3);
  for (const char* folder : {"run", "whole"})
    ASSERT_EQ(stoker(on_two_ranks(folder) + Words{"--stop-at", stop}).status, 0);
  expect_identical_runs("run", "whole");
}

TEST_F(RankFaults, ARankKilledInTheMiddleOfAPipelineEndsTheJobAndTheRunResumes) {
  const Words pipeline{"parallel={data: 1, pipeline: 3}", "train.micro_batch_size=4"};
  Command command(on_two_ranks("run") + pipeline);
  command.await("step 30 ");
  signal_rank(command, 1, SIGKILL);
  EXPECT_EQ(command.process().wait(), 1);
  EXPECT_THAT(command.errors(), HasSubstr("a rank died"));

  const std::string stop = fmt::format("{} steps", select_checkpoint("run", "last").step() + 3);
  for (const char* folder : {"run", "whole"})
    ASSERT_EQ(stoker(on_two_ranks(folder) + pipeline + Words{"--stop-at", stop}).status, 0);
  expect_identical_runs("run", "whole");
}

TEST_F(RankFaults, ASignalToOneRankMakesAllSave) {
  Command command(on_two_ranks("run") + Words{"checkpoint.every=never", "parallel.zero=2", "--max-restarts", "3"});
  command.await(" lr ");
  signal_rank(command, 1, SIGINT);
  EXPECT_EQ(command.process().wait(), 128 + SIGINT);
  EXPECT_THAT(command.output(),
              HasSubstr(fmt::format("interrupted and saved at step {} ", select_checkpoint("run").step())));
  EXPECT_EQ(occurrences(command.errors(), "training:"), 1);
}

TEST_F(RankFaults, LocalRanksHaveNoSocketAndSaveWhenTheTerminalCloses) {
  Command command(on_two_ranks("run") + Words{"checkpoint.every=never"});
  command.await(" lr ");
  const std::vector<pid_t> processes = descendants(command.process().id());
  for (const pid_t id : processes) {
    for (const fs::path& descriptor : fs::directory_iterator(fmt::format("/proc/{}/fd", id))) {
      std::error_code closed;
      if (std::stoi(descriptor.filename()) > 2)
        EXPECT_THAT(fs::read_symlink(descriptor, closed).string(), Not(HasSubstr("socket:")));
    }
  }
  for (const pid_t id : processes) ::kill(id, SIGHUP);
  command.process().signal(SIGHUP);
  EXPECT_EQ(command.process().wait(), 128 + SIGHUP);
  EXPECT_GT(select_checkpoint("run").step(), 0);
  expect_all_gone(processes);
}

TEST_F(RankFaults, ASignalDuringTheLastWriteLosesNothing) {
  Command command(on_two_ranks("run", "1 step") +
                  Words{"model.widths=[1500, 1500]", "train={batch_size: 2, eval_every: never}"});
  std::error_code absent;
  while (!command.process().poll() && fs::directory_iterator("run/checkpoints", absent) == fs::directory_iterator())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  command.process().signal(SIGHUP);
  command.process().wait();
  EXPECT_EQ(select_checkpoint("run").step(), 1);
}

TEST_F(RankFaults, AnErrorIsShownOnceWithItsRank) {
  const auto fails = [](const Words& arguments) {
    return toy_stoker(Words{"train"} + arguments + Words{"parallel.data=3", "--max-restarts", "1"});
  };
  const Result one = fails({"tokens.yaml", "data.lengths=[2, 3, -1]"});
  EXPECT_EQ(one.status, 2);
  EXPECT_THAT(one.errors, HasSubstr("error on rank 2: sample 2 is broken"));
  const Result all = fails({"images.yaml", "data.transforms.train.0.size=99"});
  EXPECT_EQ(all.status, 2);
  const Result diverged = fails({"images.yaml", "model=lenet", "optimizer.lr=1e6"});
  EXPECT_EQ(diverged.status, 1);
  for (const Result& result : {one, all, diverged}) EXPECT_EQ(occurrences(result.errors, "error"), 1) << result.errors;
}

TEST_F(RankFaults, JoinsTheRanksOfMpirun) {
  const Words mpirun{STOKER_MPIRUN, "-n",  "2",      "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1",
                     "--mca",       "btl", "self,sm"};
  ASSERT_EQ(stoker(on_two_ranks("own", "6 steps")).status, 0);
  ASSERT_EQ(stoker(on_two_ranks("joined", "6 steps") + Words{"parallel.data=auto"}, mpirun).status, 0);
  expect_identical_runs("joined", "own");
  EXPECT_NEAR(Json::parse(stoker({"eval", "joined", "--json"}, mpirun).output)["loss"], metrics("own").back()["loss"],
              1e-6);

  const Result mismatch = stoker(on_two_ranks("other") + Words{"parallel.data=3"}, mpirun);
  EXPECT_EQ(mismatch.status, 2);
  EXPECT_EQ(occurrences(mismatch.errors, "parallel.data must be auto"), 1);
}

}  // namespace
}  // namespace stoker::test
