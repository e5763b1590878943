#include "stoker/planner/summary.h"
#include "stoker/runtime/allocator.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Memory = WithRecipes;
using Summaries = WithRecipes;

int64_t peak_of(Recipe measured) {
  fs::remove_all("measured");
  measured.train.duration = Duration::steps(1);
  measured.train.eval_every = measured.checkpoint.every = std::nullopt;
  run("measured", measured);
  return metrics("measured").front()["peak_memory_bytes"];
}

int64_t peak_of(const Words& overrides) { return peak_of(recipe(overrides)); }

std::string limit(int64_t bytes) { return fmt::format("train.memory_limit={} B", bytes); }

Json sizes_in(const fs::path& folder) { return column(folder, "micro_batch_size", {{"scope", "step"}}); }

TEST_F(Memory, AutoTakesTheLargestSizeThatFitsAndLeavesNoTrace) {
  // Parts this large take the same kernels on any instruction set, so memory grows with their size.
  const auto with = [](const std::string& size) {
    return Words{"data.limit.train=48", "train.batch_size=48", "loader.workers=0", "train.micro_batch_size=" + size};
  };
  run("auto", with("auto") + Words{limit((peak_of(with("25")) + peak_of(with("26"))) / 2)});
  EXPECT_THAT(sizes_in("auto"), ElementsAre(25));
  EXPECT_THAT(read("auto/train.log"), mentions("micro-batches of 25", "statistics change"));
  run("by-hand", with("25"));
  EXPECT_TRUE(flatten(saved("auto")).equal(flatten(saved("by-hand"))));

  run("roomy", with("auto"));
  EXPECT_THAT(sizes_in("roomy"), ElementsAre(48));
}

TEST_F(Memory, WhatCannotFitSaysWhatWouldHelp) {
  EXPECT_THAT([] { run("auto", {"train.micro_batch_size=auto", limit(25'000)}); },
              is_refused("even one sample", "train.recompute=all", "train.memory_limit"));
  EXPECT_FALSE(fs::exists("auto"));
  EXPECT_THAT([] { run("fixed", {limit(100'000)}); }, is_refused("a step takes about", "train.micro_batch_size=auto"));
  EXPECT_THAT(
      [] { run("later", {limit(400'000), "hooks=[{type: memory_hog, bytes: 300000}]"}); },
      ::testing::ThrowsMessage<OutOfMemory>(mentions("out of memory at step 1", "train.micro_batch_size=auto")));
}

/// From step 3 on, half of the room for activations is taken.
Words squeezed(const Words& model, int64_t share) {
  const int64_t needed = peak_of(model + Words{fmt::format("train.micro_batch_size={}", share)});
  const int64_t spare = needed - peak_of(model + Words{fmt::format("train.micro_batch_size={}", share / 2)});
  return model + Words{"train={micro_batch_size: auto, log_every: 1 step}", "loader.workers=0",
                       limit(needed + spare / 2),
                       fmt::format("hooks=[{{type: memory_hog, bytes: {}, after: 2}}]", spare)};
}

TEST_F(Memory, AShortageRepeatsTheSameBatchInSmallerParts) {
  const Words model{"model={type: convnet, widths: [16, 32], norm: group}", "train.log_every=1 step",
                    "data.limit.train=48"};
  run("squeezed", squeezed(model, 16));
  run("roomy", model);
  EXPECT_THAT(sizes_in("squeezed"), ElementsAre(16, 16, 8, 8, 8, 8, 8, 8, 8));
  EXPECT_THAT(read("squeezed/train.log"), HasSubstr("out of memory at step 3"));
  for (const char* field : {"step", "lr", "samples"})
    EXPECT_EQ(column("squeezed", field, {{"split", "train"}}), column("roomy", field, {{"split", "train"}}));
  EXPECT_LT(distance(flatten(saved("squeezed")), flatten(saved("roomy"))), 1e-5);
}

TEST_F(Memory, AShortageLeavesNoTraceInTheStatisticsAndItsSizeIsSaved) {
  const Words model{"model.widths=[16, 32]", "data.limit.train=48"};
  const Words settings = squeezed(model, 16);
  run("squeezed", settings, "5 steps");
  run("squeezed", settings + Words{"hooks=[]"});
  run("by-hand", model, "2 steps");
  run("by-hand", model + Words{"train.micro_batch_size=8"});
  EXPECT_TRUE(flatten(saved("squeezed")).equal(flatten(saved("by-hand"))));
}

TEST_F(Memory, RanksRestartWithSmallerParts) {
  const Words model{"model={type: convnet, widths: [16, 32], norm: group}",
                    "data.transforms.train=[{type: resize, size: 64}]",
                    "train={threads: 1, duration: 4 steps, batch_size: 8}", "checkpoint.every=1 step"};
  const Result result =
      toy_stoker(Words{"train", "images.yaml", "--out", "ranks", "parallel.data=2"} + squeezed(model, 4));
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_THAT(result.errors, mentions("out of memory at step 3", "resuming"));
  EXPECT_EQ(sizes_in("ranks").front(), 4);
  EXPECT_EQ(sizes_in("ranks").back(), 2);
  run("one", model);
  EXPECT_LT(distance(flatten(saved("ranks")), flatten(saved("one"))), 1e-5);
}

TEST_F(Memory, AnEvaluationThatDoesNotFitIsDoneInParts) {
  const Words small{"train={micro_batch_size: 2, eval_batch_size: 20, duration: 2 steps}", "model.widths=[32]",
                    "data.transforms.train=[{type: resize, size: 64}]"};
  run("tight", small + Words{limit(peak_of(small) + 50'000)});
  run("roomy", small);
  const auto last = [](const char* folder, const char* field) { return metrics(folder).back()[field].get<double>(); };
  EXPECT_LT(last("tight", "peak_memory_bytes"), last("roomy", "peak_memory_bytes"));
  EXPECT_NEAR(last("tight", "loss"), last("roomy", "loss"), 1e-6);
}

TEST_F(Summaries, PredictEveryModelsPeak) {
  for (const std::string& name : model_names()) {
    for (const Words& layout :
         {Words{"optimizer=adam"}, Words{"train={precision: bf16, micro_batch_size: 9, recompute: all}"}}) {
      const Recipe settings = small_model(name, 48).recipe(Words{"loader.workers=0"} + layout);
      const auto measured = static_cast<double>(peak_of(settings));
      const Summary summary = summarize(settings);
      EXPECT_TRUE(summary.is_dry_run) << name;
      EXPECT_NEAR(static_cast<double>(summary.memory.total()), measured, 0.15 * measured)
          << name << " " << layout.front();
    }
  }
}

TEST_F(Summaries, NeedNoMemoryForTheModel) {
  const auto with = [](const char* setting) {
    return summarize(recipe({"model=resnet50", "data.transforms.train=[{type: resize, size: 224}]", setting})).memory;
  };
  install_caching_allocator();
  reset_peak_memory();
  const RankEstimate::Memory kept = with("train.recompute=off");
  EXPECT_GT(kept.total(), 1'000'000'000);
  EXPECT_LT(memory_use().peak, 10'000'000);
  EXPECT_LT(with("train.recompute=all").activations, 0.4 * kept.activations);
  const RankEstimate::Memory sharded = with("parallel={data: 4, zero: 2}");
  EXPECT_NEAR(sharded.gradients + sharded.optimizer, (kept.gradients + kept.optimizer) / 4.0, 100'000);
}

TEST_F(Summaries, ListEachLayer) {
  const Summary lenet = summarize(recipe({"model=lenet", "data.transforms.train=[{type: resize, size: 28}]"}));
  ASSERT_EQ(lenet.layers.size(), 7);
  EXPECT_EQ(lenet.layers[0].name, "conv1");
  EXPECT_THAT(lenet.layers[0].shape, ElementsAre(1, 6, 24, 24));
  EXPECT_EQ(lenet.layers[0].flops, 2 * 25 * 6 * 24 * 24);
  EXPECT_EQ(lenet.parameters, 44'426);
  EXPECT_THAT(stoker({"summary", "images.yaml"}).output, mentions("stages.1.conv", "1×8×8×8", "expected peak"));

  // Stock modules are really run.
  const Summary stock = summarize(recipe({"model=dropout_net"}));
  EXPECT_EQ(stock.parameters, 40 + 8 + 650);
  const auto measured = static_cast<double>(peak_of(Words{"model=dropout_net", "loader.workers=0"}));
  EXPECT_NEAR(static_cast<double>(stock.memory.total()), measured, 0.15 * measured);
}

}  // namespace
}  // namespace stoker::test
