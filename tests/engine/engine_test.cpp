#include "stoker/engine/engine.h"

#include "stoker/trainer/builtins.h"
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Accumulation = WithRecipes;
using Updates = WithRecipes;

Recipe tokens(const Words& overrides = {}) { return recipe(overrides, "tokens.yaml"); }

at::Tensor final_weights(const Recipe& recipe) {
  fs::remove_all("run");
  run("run", recipe);
  return flatten(saved("run"));
}

at::Tensor initial_weights(const Recipe& recipe) { return flatten(Setup(recipe).model->state()); }

TEST_F(Accumulation, TargetsOfUnequalLengthWeighAsInOneBatch) {
  const at::Tensor whole = final_weights(tokens());
  const Json losses = column("run", "loss");
  EXPECT_LT(distance(final_weights(tokens({"train.micro_batch_size=1"})), whole), 1e-6);
  for (size_t i = 0; i < losses.size(); ++i) EXPECT_NEAR(column("run", "loss")[i], losses[i], 1e-5);
  EXPECT_GT(distance(whole, initial_weights(tokens())), 0.1);
}

TEST_F(Accumulation, AShortLastBatchIsAMeanOverItsOwnSamples) {
  const Recipe ten_samples =
      recipe({"model=lenet", "data.limit.train=10", "data.transforms.train=[]", "loader.shuffle=false",
              "schedule=constant", "schedule.warmup=null", "optimizer.momentum=0",
              "train={duration: 1 epoch, batch_size: 4, micro_batch_size: 1, precision: fp64}"});
  const at::Tensor ours = final_weights(ten_samples);
  EXPECT_EQ(Checkpoint("run/checkpoints/step-3").state()["updates"], 3);

  // The same by hand, with nothing but the model's forward pass and autograd.
  const stoker::Setup setup(ten_samples);
  const Batch all = setup.data->for_training()->load(BatchPlan{10, 10}.slots(0)).to(at::kDouble);
  Tensors parameters;
  for (const auto& [name, tensor] : setup.model->state()) parameters.push_back(tensor);
  for (const Batch& batch : {all.slice(0, 4), all.slice(4, 8), all.slice(8, 10)}) {
    const Tensors gradients = torch::autograd::grad(
        {at::cross_entropy_loss(setup.model->forward({batch["images"]})[0], batch["labels"])}, parameters);
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i].detach().sub_(gradients[i], 0.05);
  }
  EXPECT_LT(distance(ours, flatten(setup.model->state())), 1e-12);
}

TEST_F(Accumulation, SamplesWithoutLabelsAddNothing) {
  const at::Tensor without = final_weights(tokens({"data.lengths=[5]", "train.duration=1 epoch"}));
  const at::Tensor with = final_weights(
      tokens({"data.lengths=[5, 0, 0, 0]", "train={duration: 1 epoch, batch_size: 2, micro_batch_size: 1}"}));
  EXPECT_LT(distance(with, without), 1e-7);
  EXPECT_EQ(metrics("run", {{"scope", "step"}}).at(1)["loss"], 0);
}

TEST_F(Accumulation, OneRecipeGivesOneResult) {
  for (const char* model : {"model=lenet", "model={type: resnet8, norm: group}"}) {
    const Words base{model, "train.clip_norm=0.2"};
    const at::Tensor start = initial_weights(recipe(base));
    const at::Tensor update = final_weights(recipe(base + Words{"train.duration=1 step"})) - start;
    const at::Tensor end = final_weights(recipe(base + Words{"train.duration=20 steps"}));
    for (const Json& norm : column("run", "grad_norm", {{"split", "train"}}))
      EXPECT_GT(norm, 0.2) << "clipping should always bind";
    for (const char* layout : {"train.micro_batch_size=1", "train.micro_batch_size=9", "train.threads=3",
                               "train.kernels=aten", "loader.workers=3"}) {
      SCOPED_TRACE(fmt::format("{} {}", model, layout));
      EXPECT_LT(distance(final_weights(recipe(base + Words{layout, "train.duration=1 step"})) - start, update), 1e-4);
      EXPECT_LT(distance(final_weights(recipe(base + Words{layout, "train.duration=20 steps"})), end), 1e-4);
    }
  }
}

TEST_F(Updates, ClippingScalesTheGradientToItsLimit) {
  const Recipe clipped = tokens({"train.clip_norm=0.01", "train.duration=1 step", "train.precision=fp64"});
  stoker::Setup setup(clipped);
  const at::Tensor before = setup.engine.parameters().values().clone();
  setup.engine.train(setup.data->for_training()->load(BatchPlan{4, 4}.slots(0)), 0, 1);
  EXPECT_NEAR((setup.engine.parameters().values() - before).norm().item<double>(), 0.01, 1e-7);
  EXPECT_GT(setup.engine.gradient_norm(), 0.1);
}

TEST_F(Updates, TiedParametersStayOneAndFrozenOnesStayPut) {
  const NamedTensors start = stoker::Setup(tokens()).model->state();
  final_weights(tokens({"optimizer={type: adamw, lr: 0.1}"}));
  const NamedTensors end = saved("run");
  const std::map before(start.begin(), start.end());
  const std::map after(end.begin(), end.end());
  EXPECT_TRUE(after.at("table").equal(after.at("decoder")));
  EXPECT_FALSE(after.at("table").equal(before.at("table")));
  EXPECT_TRUE(after.at("frozen").equal(before.at("frozen")));
}

TEST_F(Updates, BatchNormSurvivesABatchOfOneOnASinglePixel) {
  run("run", {"model=resnet18", "data.limit.train=33", "train={duration: 1 epoch, batch_size: 32}"});
  const NamedTensors state = saved("run");
  EXPECT_TRUE(flatten(state).isfinite().all().item<bool>());
  const std::map tensors(state.begin(), state.end());
  EXPECT_EQ(tensors.at("bn1.num_batches_tracked").item<int64_t>(), 2);
  EXPECT_EQ(tensors.at("layer4.1.bn2.num_batches_tracked").item<int64_t>(), 1);
}

TEST_F(Updates, EvaluationCountsEachSampleOnce) {
  std::vector<Totals> totals;
  for (const char* size : {"1", "3", "10"}) {
    totals.push_back(
        stoker::Setup(tokens({"data.lengths=[2, 9, 0, 30, 4, 17, 5]", std::string("train.eval_batch_size=") + size}))
            .evaluate(Split::kEval)
            ->totals);
    EXPECT_EQ(totals.back().samples, 7);
    EXPECT_THAT(totals.back().denominators, ElementsAre(67));
    EXPECT_NEAR(totals.back().loss(), totals.front().loss(), 1e-6);
  }
}

}  // namespace
}  // namespace stoker::test
