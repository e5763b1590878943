// Runs across several hosts, which are network namespaces that talk over TCP.
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "stoker/base/text.h"
#include "tests/support/checkout.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

class Hosts : public WithRecipes {
 protected:
  void SetUp() override {
    if (Process(launcher(1) + Words{"true"}, {}).wait() != 0) GTEST_SKIP() << "network namespaces cannot be made";
  }

  static std::string name() { return fmt::format("stoker-test-{}", ::getpid()); }

  static Words launcher(int hosts) {
    return {"env", "HF_TOKEN=only-in-the-environment", "SIMULATED_HOSTS=" + name(), checkout() / "tools/on_hosts.sh",
            std::to_string(hosts)};
  }

  static Command start(int hosts, const std::string& file, const std::string& folder, const Words& settings) {
    Words addresses;
    for (int host = 1; host <= hosts; ++host) addresses.push_back(fmt::format("192.0.2.{}", host));
    const Words arguments{"train", file, "--out", folder, "--hosts", fmt::format("{}", fmt::join(addresses, ","))};
    return Command(arguments + settings, launcher(hosts), "toy_stoker");
  }

  static void train(int hosts, const std::string& file, const std::string& folder, const Words& settings) {
    fs::remove_all(folder);
    Command command = start(hosts, file, folder, settings);
    ASSERT_EQ(command.process().wait(), 0) << command.errors();
  }

  /// Returns the processes on one of this test's hosts.
  static std::vector<pid_t> processes_on(int host) {
    EXPECT_EQ(Process({"ip", "netns", "pids", fmt::format("{}-{}", name(), host)}, {.output = "pids"}).wait(), 0);
    std::ifstream file("pids");
    return {std::istream_iterator<pid_t>(file), {}};
  }

  static std::string describe(pid_t process, const char* what) {
    std::string text;
    std::getline(std::ifstream(fmt::format("/proc/{}/{}", process, what)), text, '\1');
    return text;
  }
};

/// Its buckets and activations are too large for the algorithm of small all-reduces.
const Words kWideBert{"model={hidden: 48, heads: 6, feed_forward: 95}", "parallel.bucket_size=60 kB",
                      "train={duration: 3 steps, eval_every: 3 steps, clip_norm: 0.2, precision: fp64}",
                      "checkpoint={every: 3 steps, keep: all}", "data.limit.eval=5"};

TEST_F(Hosts, GiveTheResultOfOneProcess) {
  const Words settings = kWideBert + Words{"hooks=[keep_first_step]"};
  run("one", recipe(settings, "bert.yaml"), "0 steps");
  run("one", recipe(settings, "bert.yaml"));
  // These reduce within a host first, have hosts of unequal sizes, and exchange activations between hosts.
  for (const auto& [hosts, layout] : {std::pair{3, "{data: 6}"},
                                      {2, "{data: 2, sequence: 2, zero: 3}"},
                                      {2, "{data: 3, zero: 1}"},
                                      {4, "{sequence: 2, tensor: 2}"}}) {
    SCOPED_TRACE(layout);
    train(hosts, "bert.yaml", "many", settings + Words{std::string("parallel=") + layout});
    expect_same_training("many", "one", 3, 1e-9);
  }
}

TEST_F(Hosts, RoundOnlyWhatLeavesAHostToBf16) {
  const Words step = kWideBert + Words{"train.duration=1 step"};
  run("one", recipe(step, "bert.yaml"), "0 steps");
  run("one", recipe(step, "bert.yaml"));
  train(2, "bert.yaml", "many", step + Words{"parallel={data: 4, wire: bf16}"});
  const double error = distance(weights("many", 1) - weights("one", 0), weights("one", 1) - weights("one", 0));
  EXPECT_THAT(error, ::testing::AllOf(::testing::Gt(1e-4), ::testing::Lt(1.0 / 128)));
}

TEST_F(Hosts, ContinueBitForBitAfterOneIsKilled) {
  const Words settings = kWideBert + Words{"train={duration: 40 steps, eval_every: never, precision: fp32}",
                                           "checkpoint.keep=1", "parallel.data=4", "--max-restarts", "1"};
  train(4, "bert.yaml", "whole", settings);
  Command command = start(4, "bert.yaml", "broken", settings);
  command.await("step 9 ");
  int ranks = 0;
  for (const pid_t process : processes_on(3)) {
    EXPECT_THAT(describe(process, "cmdline"), Not(HasSubstr("only-in-the-environment")));
    if (describe(process, "comm").starts_with("toy_stoker")) {
      EXPECT_THAT(describe(process, "environ"), HasSubstr("HF_TOKEN=only-in-the-environment"));
      ++ranks;
    }
  }
  EXPECT_EQ(ranks, 1);
  for (const pid_t process : processes_on(3)) ::kill(process, SIGKILL);
  ASSERT_EQ(command.process().wait(), 0) << command.errors();
  EXPECT_THAT(command.errors(), mentions("a host went down", "restart 1 of 1", "resuming from"));
  expect_identical_runs("broken", "whole");
}

TEST_F(Hosts, NameTheRankThatHangs) {
  Command command = start(3, "bert.yaml", "run",
                          kWideBert + Words{"train.duration=100000 steps", "parallel={data: 3, timeout: 2 seconds}"});
  command.await(" lr ");
  for (const pid_t process : processes_on(3)) {
    if (describe(process, "comm").starts_with("toy_stoker")) ::kill(process, SIGSTOP);
  }
  EXPECT_EQ(command.process().wait(), 1);
  EXPECT_THAT(command.errors(), mentions("no answer from rank 2 for"));
}

}  // namespace
}  // namespace stoker::test
