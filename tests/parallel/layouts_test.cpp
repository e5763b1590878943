#include "stoker/checkpoint/selection.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

Words layout(int ranks, int zero = 0) {
  return {fmt::format("parallel={{data: {}, zero: {}, bucket_size: 1 kB}}", ranks, zero)};
}

/// Ranks and ZeRO stage. An epoch's last batch has two samples, so with three or four ranks some get none.
class EveryLayout : public WithRecipes, public ::testing::WithParamInterface<std::tuple<int, int>> {
 protected:
  static int ranks() { return std::get<0>(GetParam()); }

  /// Compares the first update and, given `steps`, the final result with one process that uses the same micro-batches.
  static void expect_as_on_one(const Words& settings, int round, int steps, double tolerance) {
    const Words common = settings + Words{fmt::format("train.duration={} steps", steps),
                                          "checkpoint={every: 20 steps, keep: all}", "hooks=[keep_first_step]"};
    const auto micro_batch = [](int size) {
      return Words{size == 0 ? "train.micro_batch_size=null" : fmt::format("train.micro_batch_size={}", size)};
    };
    fs::remove_all("runs");
    run("runs/one", common + micro_batch(round), "0 steps");
    run("runs/one", common + micro_batch(round));
    launch("runs/many", common + layout(ranks(), std::get<1>(GetParam())) + micro_batch(round / ranks()));
    expect_same_training("runs/many", "runs/one", steps, tolerance);
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryLayout, ::testing::Combine(::testing::Values(1, 2, 3, 4), ::testing::Values(0, 1, 2)),
                         [](const auto& layout) {
                           return fmt::format("{}RanksZero{}", std::get<0>(layout.param), std::get<1>(layout.param));
                         });

TEST_P(EveryLayout, GivesOneResultWithGroupNorm) {
  // Clipping always binds, and the groups cut across the ranks' shards.
  const Words settings{"model={norm: group, groups: 2}", "train.clip_norm=0.2",
                       "optimizer={weight_decay: 0.1, groups: [{match: '*.bias', lr_scale: 3}]}"};
  for (const int round : {0, 3 * ranks()}) expect_as_on_one(settings, round, 20, 1e-4);
  for (const Json& norm : column("runs/many", "grad_norm", {{"split", "train"}})) EXPECT_GT(norm, 0.2);
}

TEST_P(EveryLayout, GivesOneResultWithSyncBatchNormAtEqualRounds) {
  expect_as_on_one({"model.norm=sync_batch", "data.limit.train=14", "schedule.warmup=null"}, 12, 1, 1e-4);
  expect_as_on_one({"model.norm=sync_batch", "train.precision=fp64"}, 12, 20, 1e-9);
}

using Ranks = WithRecipes;

TEST_F(Ranks, ARunContinuesOnAnyLayout) {
  const Words adam{"model.norm=group", "optimizer={type: adam, lr: 0.01}", "train.precision=fp64"};
  launch("whole", adam);
  launch("start", adam + layout(2, 1) + Words{"--stop-at", "5 steps"});
  for (const auto& [ranks, zero] : {std::pair{1, 0}, {3, 2}}) {
    fs::remove_all("run");
    fs::copy("start", "run", fs::copy_options::recursive);
    launch("run", adam + layout(ranks, zero));
    EXPECT_EQ(select_checkpoint("run").step(), 12);
    EXPECT_LT(distance(flatten(saved("run")), flatten(saved("whole"))), 1e-9);
    expect_same_results("run", "whole", 1e-9);
  }
}

TEST_F(Ranks, ARunContinuesBitForBitOnItsOwnLayout) {
  for (const int zero : {0, 1, 2}) {
    const Words settings = layout(3, zero) + Words{"model=dropout_net", "train.micro_batch_size=3"};
    fs::remove_all("runs");
    launch("runs/whole", settings);
    launch("runs/broken", settings + Words{"--stop-at", "6 steps"});
    launch("runs/broken", settings);
    expect_identical_runs("runs/broken", "runs/whole");
  }
}

TEST_F(Ranks, BucketsAndOverlapChangeNoBitOnTwoRanks) {
  const Words base{"model=resnet8", "parallel.data=2", "train.duration=4 steps"};
  launch("plain", base);
  for (const char* option :
       {"parallel.overlap=false", "parallel.bucket_splits=[0, 7, 20]", "parallel={bucket_size: 1 B, zero: 2}"}) {
    fs::remove_all("run");
    launch("run", base + Words{option});
    EXPECT_TRUE(flatten(saved("run")).equal(flatten(saved("plain")))) << option;
  }
  EXPECT_THAT([] { run("bad", {"parallel.bucket_splits=[3, 99]"}); },
              is_refused("parallel.bucket_splits must be below 8"));
  EXPECT_THAT([] { run("bad", {"parallel.bucket_splits=[3, 3]"}); }, is_refused("must increase"));
}

TEST_F(Ranks, Bf16OnTheWireRoundsAndNoMore) {
  const Words base{"model=lenet", "train.duration=1 step", "optimizer.lr=1"};
  run("exact", base, "0 steps");
  run("exact", base);
  for (const char* zero : {"parallel.zero=0", "parallel.zero=2"}) {
    fs::remove_all("run");
    launch("run", base + Words{"parallel={data: 3, wire: bf16}", zero});
    const double error = distance(weights("run", 1) - weights("exact", 0), weights("exact", 1) - weights("exact", 0));
    EXPECT_GT(error, 1e-4);
    EXPECT_LT(error, 1.0 / 128);
  }
}

TEST_F(Ranks, BatchNormSeesOneRanksPartAndItsStatisticsAreAveraged) {
  const Words base{"train.duration=1 step"};
  launch("ranks", base + layout(2));
  launch("parts", base + Words{"train.micro_batch_size=8"});
  launch("whole", base);
  const auto tensor = [](const char* folder, const char* name) { return saved_tensor(folder, name); };
  EXPECT_LT(distance(tensor("ranks", "stages.1.conv.weight"), tensor("parts", "stages.1.conv.weight")), 1e-6);
  EXPECT_LT(distance(tensor("ranks", "stages.0.norm.running_mean"), tensor("whole", "stages.0.norm.running_mean")),
            1e-5);
}

TEST_F(Ranks, ARankWithoutSamplesJoinsTheTunedSyncBatchNorm) {
  const Words base{"model={type: resnet8, norm: sync_batch}", "train={batch_size: 2, duration: 1 step}",
                   "optimizer.lr=1"};
  run("one", base, "0 steps");
  run("one", base);
  launch("many", base + layout(3));
  EXPECT_LT(distance(weights("many", 1) - weights("one", 0), weights("one", 1) - weights("one", 0)), 1e-4);
}

/// The tagger has tied, frozen and unused parameters, and fewer trainable tensors than six ranks. Only the first
/// sample, and so one rank in the first of two micro-batches, uses `rare`. The last sample has no labels.
TEST_F(Ranks, UnequalTargetsAndRareParametersTrainAsInOneProcess) {
  const Words base{"data.lengths=[2, 3, 20, 30, 0]", "optimizer.momentum=0.9"};
  launch("one", base, "tokens.yaml");
  for (const auto& [ranks, zero] : {std::pair{2, 0}, {2, 2}, {6, 1}}) {
    fs::remove_all("many");
    launch("many", base + layout(ranks, zero) + Words{"parallel.bucket_size=1 B", "train.micro_batch_size=1"},
           "tokens.yaml");
    EXPECT_LT(distance(flatten(saved("many")), flatten(saved("one"))), 1e-5);
    expect_same_results("many", "one", 1e-4);
  }
}

TEST_F(Ranks, EvaluationCountsEachSampleOnce) {
  const Words base{"data.lengths=[2, 9, 0, 30, 4, 17, 5]", "optimizer.lr=0", "train.duration=1 step"};
  launch("one", base, "tokens.yaml");
  for (const int ranks : {2, 3}) {
    for (const int size : {1, 3, 10}) {
      fs::remove_all("many");
      launch("many", base + layout(ranks) + Words{fmt::format("train.eval_batch_size={}", size)}, "tokens.yaml");
      EXPECT_EQ(metrics("many").back()["samples"], 7);
      expect_same_results("many", "one", 1e-5);
    }
  }
}

TEST_F(Ranks, AllStopEarlyAtTheSameStep) {
  // Training sees only the first sample. Its loss keeps falling on rank 0, while the second's rises on rank 1.
  const Words base{"data={lengths: [2, 30], train_samples: 1}", "train.duration=50 epochs",
                   "hooks=[{type: early_stopping, patience: 2}]", "checkpoint.best=loss"};
  launch("one", base, "tokens.yaml");
  launch("many", base + layout(2), "tokens.yaml");
  EXPECT_LT(select_checkpoint("many", "last").step(), 50);
  EXPECT_EQ(select_checkpoint("many").step(), select_checkpoint("one").step());
  expect_same_results("many", "one", 1e-4);
  const Json train_losses = column("many", "loss", {{"scope", "epoch"}});
  EXPECT_TRUE(std::ranges::is_sorted(train_losses.get<std::vector<double>>(), std::greater()));
}

TEST_F(Ranks, Zero2OnFourRanksHoldsAtMostHalf) {
  std::map<int, Json> lines;
  for (const int zero : {0, 1, 2}) {
    const std::string folder = fmt::format("zero{}", zero);
    launch(folder, {"model=resnet18", "optimizer=adam", "train={duration: 1 step, eval_every: never}",
                    "checkpoint.every=never", fmt::format("parallel={{data: 4, zero: {}}}", zero)});
    lines[zero] = metrics(folder).back();
    EXPECT_GT(lines[zero]["bucket_memory_bytes"], 0);
  }
  const auto held = [&](int zero) { return lines[zero]["held_memory_bytes"].get<double>(); };
  EXPECT_NEAR(held(0), 16 * 11.18e6, 1e6);  // Four floats for each parameter.
  EXPECT_NEAR(held(1) / held(0), 0.625, 0.01);
  EXPECT_LT(held(2) / held(0), 0.5);
}

}  // namespace
}  // namespace stoker::test
