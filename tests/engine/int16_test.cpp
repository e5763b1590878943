// Whole runs with train.precision set to int16 or fastest.
#include "tests/gpu/on_gpu.h"

namespace stoker::test {
namespace {

using Int16Runs = WithRecipes;
using FastestPrecision = WithGpus;

/// The layers are wide enough, and the batches long enough, for all three passes to be rounded.
Words wide_bert() {
  return {"model={hidden: 96, heads: 2, feed_forward: 112}", "checkpoint.keep=all",
          "train={duration: 4 steps, batch_size: 12, eval_every: never, threads: 1, precision: int16}"};
}

at::Tensor update_of(const std::string& folder, const Words& overrides) {
  launch(folder, wide_bert() + overrides + Words{"--stop-at", "0 steps"}, "bert.yaml");
  launch(folder, wide_bert() + overrides, "bert.yaml");
  return whole_update(folder);
}

TEST_F(Int16Runs, AreCloseToFp32OnEveryLayoutAndResumeBitForBit) {
  const at::Tensor exact = update_of("fp32", {"train.precision=fp32"});
  const at::Tensor rounded = update_of("int16", {});
  EXPECT_LT(distance(rounded, exact), 1e-3);
  EXPECT_GT(distance(rounded, exact), 1e-5) << "nothing was rounded";
  for (const char* layout : {"train={micro_batch_size: 5, recompute: all}", "parallel={data: 2, zero: 3}",
                             "parallel.tensor=2", "parallel.pipeline=2"}) {
    fs::remove_all("split");
    EXPECT_LT(distance(update_of("split", {layout}), rounded), 1e-3) << layout;
  }
  launch("paused", wide_bert() + Words{"--stop-at", "2 steps"}, "bert.yaml");
  launch("paused", wide_bert(), "bert.yaml");
  EXPECT_TRUE(flatten(saved("paused")).equal(flatten(saved("int16"))));
}

TEST_F(FastestPrecision, IsThePrecisionThatTheLogNames) {
  const Words on_cpu = wide_bert() + Words{"train.device=cpu"};
  run("fastest", recipe(on_cpu + Words{"train.precision=fastest"}, "bert.yaml"));
  std::string name = kernels::has_fast_int16() ? "int16" : "fp32";
  if (kernels::has_matrix_instructions()) name = "bf16";
  EXPECT_THAT(read("fastest/train.log"), HasSubstr("in " + name + ", the fastest"));
  run("named", recipe(on_cpu + Words{"train.precision=" + name}, "bert.yaml"));
  expect_identical_runs("fastest", "named");
}

TEST_F(FastestPrecision, IsBf16OnAGpuWhichHasNoInt16) {
  run("fastest", kOnGpu + Words{"train.precision=fastest"}, "5 steps");
  run("fastest", kOnGpu + Words{"train.precision=bf16"});
  run("named", kOnGpu + Words{"train.precision=bf16"});
  expect_identical_runs("fastest", "named");
  EXPECT_THAT([] { run("int16", kOnGpu + Words{"train.precision=int16"}); },
              is_refused("train.precision", "only a CPU", "fastest"));
}

}  // namespace
}  // namespace stoker::test
