#include "stoker/kernels/precision.h"

#include "stoker/kernels/op.h"
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using MixedPrecision = WithRecipes;
using LossScaling = WithRecipes;

const Json kSteps = {{"scope", "step"}};

at::Tensor first_update(const Words& overrides) {
  fs::remove_all("run");
  run("run", overrides, "0 steps");
  const at::Tensor start = flatten(saved("run"));
  run("run", overrides, "1 step");
  return flatten(saved("run")) - start;
}

TEST_F(MixedPrecision, UpdatesAreThoseOfFp32UpToRounding) {
  for (const char* model :
       {"model=lenet", "model={type: convnet, widths: [16, 32], norm: group}", "model=resnet8", "model=dropout_net"}) {
    const at::Tensor exact = first_update({model});
    for (const Words& precision : {Words{"train.precision=bf16"}, Words{"train.precision=bf16", "train.kernels=aten"},
                                   Words{"train.precision=bf16", "train.fp32_norms=false"},
                                   Words{"train.precision=fp16", "train.loss_scale.scale=256"}}) {
      SCOPED_TRACE(fmt::format("{} {}", model, precision));
      const double error = distance(first_update(Words{model} + precision), exact);
      EXPECT_LT(error, 0.2);
      EXPECT_GT(error, 1e-5) << "nothing was rounded";
      for (const auto& [name, tensor] : saved("run"))
        EXPECT_TRUE(!tensor.is_floating_point() || tensor.dtype() == at::kFloat) << name;
    }
  }
}

TEST_F(MixedPrecision, Bf16RunsOnTheTunedKernelsInLessMemory) {
  std::map<std::string, int64_t> activations;
  for (const std::string precision : {"fp32", "bf16"}) {
    run(precision, {"model=resnet8", "train={duration: 1 step, batch_size: 50}", "train.precision=" + precision});
    const Json line = metrics(precision).front();
    activations[precision] = line["peak_memory_bytes"].get<int64_t>() - line["held_memory_bytes"].get<int64_t>();
  }
  EXPECT_LT(activations["bf16"], 0.7 * activations["fp32"]);

  stoker::Setup setup(recipe({"model=resnet8", "train.precision=bf16"}));
  std::map<std::string_view, int> calls;
  const Scoped observer(kernels::Observer{
      [&](const kernels::Op& op, const Tensors& /*inputs*/, const at::Tensor& /*output*/) { ++calls[op.name()]; }});
  setup.engine.train(setup.data->for_training()->load(BatchPlan{16, 16}.slots(0)), 0, 0.1);
  EXPECT_EQ(calls["conv2d"], 9);
  EXPECT_EQ(calls["batch_norm"], 9);
  EXPECT_EQ(calls["cast"], 0);
}

TEST(Rounding, AWeightIsAViewOfThePolicysCopy) {
  const at::Tensor masters = at::randn({40});
  const at::Tensor copy = masters.to(at::kBFloat16);
  const Scoped policy(kernels::Policy{.half = at::kBFloat16, .masters = masters, .rounded_masters = copy});
  const at::Tensor weight = masters.narrow(0, 16, 12).view({3, 4}).t();
  EXPECT_TRUE(kernels::rounded(weight, copy).is_alias_of(copy));
  EXPECT_TRUE(kernels::rounded(weight, copy).equal(weight.to(at::kBFloat16)));
  EXPECT_TRUE(kernels::rounded(2 * weight, copy).equal((2 * weight).to(at::kBFloat16)));
}

TEST_F(MixedPrecision, ACpuWithoutBf16InstructionsWorksAndSaysSo) {
  const Result result =
      stoker({"train", "images.yaml", "model=resnet8", "train.precision=bf16"}, {"env", "ONEDNN_MAX_CPU_ISA=AVX2"});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.errors, mentions("no bf16 instructions", "slower"));
}

TEST(LossScale, ShrinksOnAnOverflowAndGrowsAfterAWindow) {
  LossScale scale({.scale = 4, .window = 2});
  std::vector<double> values;
  for (const bool overflowed : {false, false, false, true, false, false, true, true, true, true}) {
    scale.observe(overflowed);
    values.push_back(scale.value());
  }
  EXPECT_THAT(values, ElementsAre(4, 8, 8, 4, 4, 8, 4, 2, 1, 1));
  EXPECT_EQ(scale.skipped_steps(), 5);
}

TEST_F(LossScaling, APowerOfTwoChangesNoBitInFp32) {
  run("plain", {"train.clip_norm=0.2"});
  run("scaled", {"train.clip_norm=0.2", "train.loss_scale={type: fixed, scale: 1024}"});
  EXPECT_TRUE(flatten(saved("scaled")).equal(flatten(saved("plain"))));
  EXPECT_EQ(column("scaled", "grad_norm", kSteps), column("plain", "grad_norm", kSteps));
}

Words overflowing() {
  return {"model=lenet", "optimizer.weight_decay=0.1", "schedule.warmup=4 steps",
          "train={precision: fp16, log_every: 1 step, threads: 1, loss_scale: {scale: 1e12, factor: 64, window: 4}}"};
}

TEST_F(LossScaling, OverflowingStepsMoveNoWeightAndUseUpNoRate) {
  run("run", overflowing(), "0 steps");
  const at::Tensor start = flatten(saved("run"));
  run("run", overflowing(), "3 steps");
  EXPECT_TRUE(flatten(saved("run")).equal(start));
  EXPECT_EQ(flatten(saved("run", Checkpoint::kOptimizerFile)).count_nonzero().item<int64_t>(), 0);

  run("run", overflowing());
  const std::vector<Json> lines = metrics("run", kSteps);
  const auto first_update = std::ranges::find_if(lines, [](const Json& line) { return !line["grad_norm"].is_null(); });
  ASSERT_LT(first_update + 1, lines.end());
  EXPECT_EQ((*first_update)["skipped_steps"], first_update - lines.begin());
  EXPECT_DOUBLE_EQ((*first_update)["lr"], 0.05 / 4);
  EXPECT_DOUBLE_EQ(first_update[1]["lr"], 0.05 / 2);
  EXPECT_EQ(Checkpoint("run/checkpoints/step-12").state()["updates"], 12 - lines.back()["skipped_steps"].get<int>());

  run("unbroken", overflowing());
  expect_identical_runs("run", "unbroken");
}

TEST_F(LossScaling, AllRanksSkipTogether) {
  run("one", overflowing() + Words{"train.micro_batch_size=8"});
  const Result result =
      stoker(Words{"train", "images.yaml", "--out", "two", "parallel={data: 2, zero: 2}"} + overflowing());
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_EQ(column("two", "loss_scale", kSteps), column("one", "loss_scale", kSteps));
  EXPECT_LT(distance(flatten(saved("two")), flatten(saved("one"))), 1e-3);
}

TEST_F(LossScaling, AFixedScaleThatAlwaysOverflowsStopsTheRun) {
  const Words fixed{"model=lenet",
                    "train={precision: fp16, duration: 60 steps, loss_scale: {type: fixed, scale: 1e12}}"};
  EXPECT_THAT([&] { run("skips", fixed); },
              ::testing::ThrowsMessage<Diverged>(mentions("50 steps in a row", "train.loss_scale.scale")));
  EXPECT_THAT([&] { run("applies", fixed + Words{"train.loss_scale.skip_overflow=false"}); },
              ::testing::ThrowsMessage<Diverged>(mentions("not finite")));
}

}  // namespace
}  // namespace stoker::test
