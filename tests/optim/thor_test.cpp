#include "stoker/optim/thor.h"

#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Thor = WithRecipes;

Json each_step(const std::string& field) { return column("run", field, {{"scope", "step"}}); }

void run_thor(const Words& overrides, const std::string& file = "images.yaml") {
  fs::remove_all("run");
  run("run", recipe(Words{"optimizer=thor", "train={log_every: 1 step, eval_every: never}"} + overrides, file));
}

TEST_F(Thor, RefreshesAtFirstThenLessAndLessOften) {
  const auto refreshes = [](int64_t first_stage_steps, bool dynamic) {
    ThorOptions options;
    options.frequency = 10;
    options.first_stage_steps = first_stage_steps;
    options.dynamic_frequency = dynamic;
    std::vector<int64_t> found;
    for (int64_t updates = 0; updates < 40; ++updates) {
      if (options.refreshes_after(updates)) found.push_back(updates);
    }
    return found;
  };
  EXPECT_THAT(refreshes(3, true), ElementsAre(0, 1, 2, 4, 8, 16, 26, 36));
  EXPECT_THAT(refreshes(0, true), ElementsAre(0, 2, 6, 14, 24, 34));
  EXPECT_THAT(refreshes(3, false), ElementsAre(0, 1, 2, 10, 20, 30));
  EXPECT_THAT(refreshes(0, false), ElementsAre(0, 10, 20, 30));
}

TEST_F(Thor, TheRelativeFormRefreshesAtAFractionOfTheRunSoFar) {
  const ThorOptions options;
  const auto interval_after = [&](int64_t updates) {
    int64_t next = updates + 1;
    while (!options.refreshes_after(next, /*is_relative=*/true)) ++next;
    return next - updates;
  };
  EXPECT_THAT((std::array{interval_after(12), interval_after(64), interval_after(512), interval_after(4000)}),
              ElementsAre(1, 8, 64, 100));
}

TEST_F(Thor, IsRelativeForTransformersUnlessTheRunBeganInFormat1) {
  for (const auto& [file, form] : {std::pair{"images.yaml", "published"}, {"bert.yaml", "relative"}}) {
    run_thor({"train.duration=2 steps", std::string("optimizer.form=") + form}, file);
    const at::Tensor named = flatten(saved("run"));
    run_thor({"train.duration=2 steps"}, file);
    EXPECT_TRUE(flatten(saved("run")).equal(named)) << file;
  }

  const Recipe thor = recipe({"optimizer=thor"}, "bert.yaml");
  const auto first_state = [&](const Json& saved_schema) {
    const stoker::Setup setup(thor, thor.data.build({}), Group(), saved_schema);
    return setup.engine.optimizer().state().front().first;
  };
  EXPECT_EQ(first_state(Json()), "exp_avg");
  EXPECT_EQ(first_state({{"first_format", 1}}), "momentum_buffer");
}

TEST_F(Thor, TheRelativeFormDoesNotMagnifyAVanishingMomentum) {
  run_thor({"optimizer.form=relative", "train={duration: 2 steps, clip_norm: 1e-24}"});
  EXPECT_LT(saved_tensor("run", "stages.1.conv.weight").abs().max().item<double>(), 1);
}

TEST_F(Thor, ClipsEachTensorOnItsOwn) {
  const Words settings{"optimizer={type: thor, form: published, lr: 1, clip_tensor_norm: 1e-3}", "schedule=constant"};
  run("run", recipe(settings, "tokens.yaml"), "0 steps");
  const NamedTensors start = saved("run");
  const std::map before(start.begin(), start.end());
  run("run", recipe(settings, "tokens.yaml"), "1 step");
  for (const char* name : {"table", "hidden.weight", "hidden.bias"})
    EXPECT_NEAR((saved_tensor("run", name) - before.at(name)).norm().item<double>(), 1e-3, 1e-5) << name;
  EXPECT_THAT([] { run_thor({"optimizer.clip_tensor_norm=1"}); }, is_refused("only for the published form"));
}

TEST_F(Thor, TheTraceDecidesWhatIsRebuilt) {
  const auto inverse = [] { return saved_tensor("run", "fc.weight.input_inverse", Checkpoint::kOptimizerFile); };
  run_thor({"train.duration=1 step"});
  const at::Tensor first = inverse();
  for (const auto& [thresholds, field] : {std::pair{"{refresh_threshold: 0}", "layers_refreshed"},
                                          {"{refresh_threshold: 99}", "layers_kept"},
                                          {"{refresh_threshold: 99, freeze_threshold: 99}", "layers_frozen"}}) {
    run_thor({"train.duration=3 steps", std::string("optimizer=") + thresholds});
    EXPECT_EQ(each_step("layers_refreshed").front(), 3);
    EXPECT_EQ(each_step(field).back(), 3);
    EXPECT_EQ(inverse().equal(first), std::string(field) != "layers_refreshed");
  }
  EXPECT_THAT(read("run/train.log"), HasSubstr("0 refreshed, 0 kept, 3 frozen"));
}

TEST_F(Thor, DampingFollowsItsSchedule) {
  run_thor({"train.duration=4 steps", "optimizer.damping={type: polynomial, start: 0.5, end: 0.1}"});
  EXPECT_THAT(each_step("damping").get<std::vector<double>>(),
              ::testing::Pointwise(::testing::DoubleNear(1e-12), {0.5, 0.4, 0.3, 0.2}));
  EXPECT_EQ(run("run", recipe({}, "run")).ending, Outcome::Ending::kAlreadyFinished);
  run("constant", recipe({"optimizer.damping=0.7"}, "run"));
  EXPECT_EQ(metrics("constant").front()["damping"], 0.7);
  EXPECT_THAT([] { run_thor({"optimizer.damping=0"}); }, is_refused("optimizer.damping must be", "above 0"));
  EXPECT_THAT([] { run_thor({"optimizer.damping={type: cosine}"}); }, is_refused("optimizer.damping.start"));
  EXPECT_THAT([] { run_thor({"optimizer.damping={type: plateau, start: 1}"}); }, is_refused("cannot be plateau"));
}

TEST_F(Thor, AFailedCholeskyRaisesTheDampingAndHarmsNothing) {
  // With fewer samples than inputs, the head's factor is singular.
  run_thor({"train.duration=2 steps", "optimizer={damping: 1e-30, lr: 0}"});
  EXPECT_THAT(read("run/train.log"), mentions("Cholesky failed for fc.weight", "raised"));
  EXPECT_TRUE(flatten(saved("run", Checkpoint::kOptimizerFile)).isfinite().all().item<bool>());
}

TEST_F(Thor, WhatItCannotObserveGetsPlainMomentum) {
  run_thor({"optimizer={lr: 0.5, weight_decay: 0.1}"}, "tokens.yaml");
  run("plain", recipe({"optimizer={momentum: 0.9, weight_decay: 0.1}"}, "tokens.yaml"));
  EXPECT_TRUE(flatten(saved("run")).equal(flatten(saved("plain"))));
  EXPECT_THAT(read("run/train.log"), mentions("plain momentum", "weight"));
}

TEST_F(Thor, AStepThatOverflowsLeavesNoTraceInTheFactors) {
  run_thor({"model=lenet", "train={duration: 4 steps, precision: fp16, loss_scale: {scale: 1e12, factor: 1000}}"});
  EXPECT_EQ(each_step("layers_refreshed").front(), 0);
  EXPECT_EQ(each_step("layers_refreshed").back(), 5);
  EXPECT_GT(each_step("skipped_steps").back(), 1);
  EXPECT_THAT(read("run/train.log"), Not(HasSubstr("thor:")));
}

}  // namespace
}  // namespace stoker::test
