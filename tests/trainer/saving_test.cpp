// What a run saves without being asked, and what it never deletes.
#include <csignal>

#include "stoker/checkpoint/selection.h"
#include "tests/support/pictures.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Saving = WithRecipes;

TEST_F(Saving, AutosavesBoundTheLossAndTakeNoRoom) {
  EXPECT_EQ(recipe().write().json()["checkpoint"]["autosave"], "10 minutes");
  run("whole", {"checkpoint.keep=all"});
  run("run", {"checkpoint={keep: all, autosave: 0.000001 seconds}"});
  EXPECT_THAT(read("run/train.log"), mentions("saved step-1\n", "saved step-7\n", "saved step-11\n"));
  EXPECT_EQ(names_in("run/checkpoints"), names_in("whole/checkpoints"));
  expect_identical_runs("run", "whole");
}

TEST_F(Saving, ADataErrorSavesTheStepsBeforeIt) {
  for (const std::string ranks : {"1", "2"}) {
    const Result result = toy_stoker({"train", "tokens.yaml", "data.lengths=[2, 3, 4, 5, 2, 3, 4, -1]",
                                      "train.batch_size=2", "parallel.data=" + ranks, "--out", ranks});
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.errors, mentions("sample 7 is broken", "saved at step 3"));
    EXPECT_EQ(select_checkpoint(ranks).step(), 3);
  }
}

TEST_F(Saving, AFailedEvaluationSavesAndTheMendedRunContinues) {
  for (int i = 0; i < 80; ++i)
    write(fmt::format("pets/{}/{}/{}.png", i < 8 ? "train" : "val", i % 2, i), png(gradient_picture(16 + i, 16)));
  const Words pets{"data={type: image_folder, root: pets, transforms: {train: [{type: resize, size: [8, 8]}]}}"};
  run("whole", pets);
  const std::string intact = read("pets/val/1/79.png");
  write("pets/val/1/79.png", intact.substr(0, 60));
  EXPECT_THAT([&] { run("run", pets); }, is_refused("79.png"));
  EXPECT_EQ(select_checkpoint("run").step(), 1);
  write("pets/val/1/79.png", intact);
  run("run", pets);
  expect_identical_runs("run", "whole");
}

TEST_F(Saving, AResumeDeletesNothingThatWasKeptOnPurpose) {
  run("run", {"checkpoint={every: 2 steps, keep: all}"}, "6 steps");
  run("run", {"checkpoint={every: 2 steps, keep: 1}"});
  EXPECT_THAT(names_in("run/checkpoints"), ElementsAre("step-12", "step-2", "step-4", "step-6"));
}

TEST_F(Saving, TheBestSurvivesALegThatDidNotWatchIt) {
  const Words scripted{"task={type: scripted, scores: [1, 9, 2, 3, 4, 5]}", "hooks=[script_clock]", "data.holdout=0.2",
                       "train={duration: 6 steps, eval_every: 1 step}"};
  const Words watching = scripted + Words{"checkpoint.best=[{metric: score, mode: max}]"};
  run("run", watching, "2 steps");
  run("run", scripted, "4 steps");
  run("run", watching);
  EXPECT_EQ(select_checkpoint("run", "best:score").step(), 2);
}

TEST_F(Saving, ARunThatHasStartedNeedsNothingFromItsInitialWeights) {
  run("parent");
  run("whole", {"init.from=parent"});
  Command killed({"train", "images.yaml", "init.from=parent", "train.duration=1000000 steps",
                  "checkpoint.every=1000000 steps", "--out", "killed"});
  killed.await(" lr ");
  killed.process().signal(SIGKILL);
  killed.process().wait();
  EXPECT_TRUE(flatten(saved("killed")).equal(flatten(saved("parent"))));

  run("run", {"init.from=parent"}, "2 steps");
  fs::remove_all("parent");
  run("run", {"init.from=parent"});
  expect_identical_runs("run", "whole");
}

}  // namespace
}  // namespace stoker::test
