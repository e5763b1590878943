#include "stoker/checkpoint/selection.h"
#include "stoker/inference/evaluate.h"
#include "tests/support/runs.h"
#include "tests/support/toys.h"

namespace stoker::test {
namespace {

using Averages = WithRecipes;

at::Tensor weights_at(const std::string& folder, int step) {
  return flatten(saved(fmt::format("{}/checkpoints/step-{}", folder, step)));
}

double loss_of(const Checkpoint& checkpoint) {
  return evaluate(checkpoint, Split::kEval, {}, toy_components())["loss"];
}

TEST_F(Averages, TheMovingOneIsItsFormulaAndLeavesTrainingAlone) {
  const Words every_step{"checkpoint={every: 1 step, keep: all}"};
  run("plain", every_step);
  run("run", {"train.ema=0.3"}, "5 steps");
  run("run", {"train.ema=0.3"});

  at::Tensor average = weights_at("plain", 1);
  for (int step = 2; step <= 12; ++step)
    average = average.lerp(weights_at("plain", step), std::max(0.7, 9.0 / (8 + step)));
  EXPECT_LT(distance(flatten(saved("run")), average), 1e-6);
  for (const std::string name : {"fc.weight", "stages.0.norm.running_var"})
    EXPECT_TRUE(
        saved_tensor("run", name + ".unaveraged", Checkpoint::kOptimizerFile).equal(saved_tensor("plain", name)));
  EXPECT_EQ(metrics("run").back()["loss"], loss_of(select_checkpoint("run")));
  EXPECT_NE(metrics("run").back()["loss"], metrics("plain").back()["loss"]);
}

TEST_F(Averages, TheLastCheckpointsMakeOneMore) {
  run("run");
  const Checkpoint mean = select_checkpoint("run", "average:3");
  EXPECT_EQ(mean.folder(), "run/checkpoints/average-4-12");
  EXPECT_LT(distance(flatten(saved(mean.folder())),
                     (weights_at("run", 4) + weights_at("run", 8) + weights_at("run", 12)) / 3),
            1e-6);
  EXPECT_NE(loss_of(mean), loss_of(select_checkpoint("run")));
  EXPECT_EQ(select_checkpoint("run").folder(), "run/checkpoints/step-12");
  EXPECT_THAT([] { select_checkpoint("run", "average:4"); }, is_refused("has 3 checkpoints", "checkpoint.keep"));
  EXPECT_THAT([] { select_checkpoint("run", "average:all"); }, is_refused("average:5"));
}

}  // namespace
}  // namespace stoker::test
