#include "stoker/kernels/precision.h"

#include "stoker/kernels/op.h"
#include "stoker/nn/linear.h"
#include "stoker/optim/sgd.h"
#include "stoker/tasks/supervised.h"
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
  const Scoped observer(kernels::OpObserver{
      [&](const kernels::Op& op, const Tensors& /*inputs*/, const at::Tensor& /*output*/) { ++calls[op.name()]; }});
  setup.engine.train(setup.data->for_training()->load(BatchPlan{16, 16}.slots(0)), 0, 0.1);
  EXPECT_EQ(calls["conv2d"], 9);
  EXPECT_EQ(calls["batch_norm"], 9);
  EXPECT_EQ(calls["cast"], 0);
}

/// A frozen linear layer and a trainable one, with an engine that trains them on fixed data.
struct HalfFrozenModel {
  HalfFrozenModel(Precision precision, nn::StorageFormat storage) {
    model.add("frozen", frozen);
    model.add("trained", trained);
    model.freeze({"frozen"});
    frozen->weight().set_storage(storage);
    engine.emplace(model, *task, SgdOptions(), EngineOptions{.precision = precision}, 0);
  }

  double step(double lr) { return engine->train(batch, 0, lr).read().loss(); }

  std::shared_ptr<nn::Linear> frozen = std::make_shared<nn::Linear>(12, 20);
  std::shared_ptr<nn::Linear> trained = std::make_shared<nn::Linear>(20, 3);
  Model model;
  std::unique_ptr<Task> task =
      Supervised{[](auto& output, auto& target) { return at::mse_loss(output, target); }}.build();
  Batch batch{{{"x", at::arange(60, at::kFloat).sin().view({5, 12})}, {"y", at::ones({5, 3})}}};
  std::optional<Engine> engine;
};

TEST(Weights, KeepAHalfCopyThatFollowsEveryChange) {
  HalfFrozenModel net(Precision::kBf16, nn::StorageFormat::kFull);
  net.step(0.1);
  net.frozen->weight().tensor().detach().mul_(2);
  net.step(0);
  for (const nn::Weight& weight : {net.frozen->weight(), net.trained->weight()}) {
    EXPECT_TRUE(weight.as(at::kBFloat16).is_alias_of(weight.as(at::kBFloat16))) << "it is cast at each use";
    EXPECT_TRUE(weight.as(at::kBFloat16).equal(weight.tensor().to(at::kBFloat16)));
  }
  net.engine.reset();
  EXPECT_FALSE(net.trained->weight().as(at::kBFloat16).is_alias_of(net.trained->weight().as(at::kBFloat16)));
}

TEST(Weights, StoredInBf16ComputeAsTheirRoundedValuesDo) {
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    HalfFrozenModel compact(precision, nn::StorageFormat::kBf16);
    HalfFrozenModel full(precision, nn::StorageFormat::kFull);
    EXPECT_EQ(compact.frozen->weight().tensor().dtype(), at::kBFloat16);
    full.frozen->weight().tensor().copy_(compact.frozen->weight().tensor());
    for (int step = 0; step < 3; ++step) EXPECT_EQ(compact.step(0.1), full.step(0.1));
  }
}

TEST(Weights, ArePackedOnceAndComeBackUnchanged) {
  HalfFrozenModel net(Precision::kFp32, nn::StorageFormat::kBf16);
  const nn::Weight& weight = net.frozen->weight();
  const at::Tensor before = weight.tensor().clone();
  const double loss = net.step(0);
  ASSERT_NE(weight.packed(), nullptr);
  EXPECT_TRUE(kernels::is_placeholder(weight.tensor())) << "the matrix is held twice";
  const at::Tensor panels = weight.packed()->panels();
  EXPECT_EQ(net.step(0), loss);
  EXPECT_TRUE(weight.packed()->panels().is_same(panels));

  net.model.assign({{"frozen.weight", [&] { return before * 2; }}});
  EXPECT_NE(net.step(0), loss);
  net.engine.reset();
  EXPECT_TRUE(weight.tensor().equal(before * 2));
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
