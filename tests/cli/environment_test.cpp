// How the command behaves towards the terminal, the shell, a scheduler and the machine.
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Environment = WithRecipes;

Words in_shell(const std::string& line) { return {"bash", "-o", "pipefail", "-c", line, "bash"}; }

TEST_F(Environment, NoLibraryIsLoadedFromTheCurrentFolder) {
  const Result result = stoker({"list"}, {"env", "-u", "LD_LIBRARY_PATH", "LD_DEBUG=libs"});
  EXPECT_THAT(result.errors, HasSubstr("trying file=/"));
  EXPECT_THAT(result.errors, Not(::testing::ContainsRegex("trying file=([^/]|/lib/intel64)")));
}

TEST_F(Environment, UsersTextReachesTheTerminalWithoutControlCodes) {
  write("labels.csv", "text,\x1b[2Jlabel\xc2\x9b\nw1,a\n");
  const Result result = stoker({"train", "labels.yaml"});
  EXPECT_THAT(result.errors, HasSubstr(R"(\x1b[2J)"));
  EXPECT_THAT(result.errors, Not(::testing::AnyOf(HasSubstr("\x1b"), HasSubstr("\xc2\x9b"))));
}

TEST_F(Environment, OutputThatCannotBeWrittenIsAFailure) {
  run("run");
  for (const Words& command : {Words{"list"}, Words{"--help"}, Words{"eval", "run"}, Words{"summary", "images.yaml"}}) {
    const Result result = stoker(command, in_shell(R"("$@" >/dev/full)"));
    EXPECT_EQ(result.status, 1) << command.front();
    EXPECT_THAT(result.errors, HasSubstr("standard output"));
  }
}

TEST_F(Environment, ASweepOutlivesTheReaderOfItsOutput) {
  write("sweep.yaml", "base: labels.yaml\nseeds: [1, 2]\n");
  EXPECT_EQ(stoker({"sweep", "sweep.yaml", "--out", "out"}, in_shell(R"("$@" 2>&1 | true)")).status, 0);
  EXPECT_THAT(read("out/results.csv"), mentions("finished,1,", "finished,2,"));
}

TEST_F(Environment, ASlurmStepIsAJobOnlyIfItsTasksCanMeet) {
  const Words step{"env", "SLURM_STEP_NUM_TASKS=4", "SLURM_PROCID=1"};
  EXPECT_EQ(stoker({"--help"}, step + Words{"PMIX_RANK=1"}).status, 0);
  EXPECT_EQ(stoker({"train", "labels.yaml"}, step + Words{"SLURM_PTY_PORT=1"}).status, 0);
  EXPECT_THAT(stoker({"train", "labels.yaml"}, step).errors, HasSubstr("srun --mpi=pmix"));
}

TEST_F(Environment, WhatCannotFitIsRefusedFromTheEstimate) {
  // Each of these would take far more than any test machine has.
  for (const auto& [overrides, reason] : std::vector<std::pair<Words, std::string>>{
           {{"model={widths: [16384, 16384], depths: [20, 20]}", "train.memory_limit=100 MB"}, "weights"},
           {{"data={epoch_size: 1000000, transforms: {train: [{type: resize, size: [512, 512]}]}}",
             "train={batch_size: 1000000, micro_batch_size: 1, memory_limit: 100 MB}"},
            "train.batch_size"},
           {{"parallel.data=4096", "train.batch_size=4096"}, "4096 ranks do not fit"}}) {
    const Result result = stoker(Words{"train", "images.yaml"} + overrides);
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.errors, HasSubstr(reason));
  }
}

}  // namespace
}  // namespace stoker::test
