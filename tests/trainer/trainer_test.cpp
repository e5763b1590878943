#include "stoker/checkpoint/selection.h"
#include "stoker/recipe/resolve.h"
#include "tests/support/runs.h"
#include "tests/support/toys.h"

namespace stoker::test {
namespace {

using Training = WithRecipes;

Words scripted(const std::string& scores) {
  return {"task={type: scripted, scores: " + scores + "}", "hooks=[script_clock]", "train.eval_every=1 step"};
}

TEST_F(Training, Learns) {
  run("run", {"train.duration=15 epochs", "data.transforms.train=[normalize]"});
  EXPECT_GT(metrics("run").back()["accuracy"], 0.9);
}

TEST_F(Training, WritesTheRunFolderAsDocumented) {
  run("run", {"train.duration=10 steps", "data.holdout=0.2", "checkpoint={every: 3 steps, keep: 2, best: accuracy}"});
  EXPECT_THAT(names_in("run"), ElementsAre("checkpoints", "metrics.jsonl", "recipe.yaml", "report.html", "review.json",
                                           "run.json", "tensorboard", "train.log"));
  EXPECT_THAT(names_in("run/checkpoints", /*hidden=*/true), ElementsAre("best-accuracy", "step-10", "step-9"));
  EXPECT_EQ(column("run", "step", {{"scope", "step"}}), Json({3, 6, 9, 10}));
  EXPECT_EQ(column("run", "samples", {{"scope", "step"}}), Json({40, 40, 40, 16}));
  EXPECT_EQ(column("run", "samples", {{"scope", "epoch"}}), Json({40, 40, 40, 16}));
  EXPECT_EQ(column("run", "epoch", {{"split", "eval"}}), Json({1, 2, 3, 4}));
  for (const Json& line : metrics("run")) {
    for (const char* field : {"elapsed", "seconds", "samples_per_second", "peak_memory_bytes", "loss", "top5_accuracy"})
      EXPECT_GT(line.at(field), 0) << field;
    EXPECT_EQ(line["accuracy"], line["correct"].get<double>() / line["samples"].get<double>());
    EXPECT_EQ(line.contains("lr") && line.contains("grad_norm"), line["split"] == "train");
  }
}

TEST_F(Training, CanBeTimed) {
  const Words timed{"schedule=constant", "train={duration: 0.3 seconds, log_every: 0.1 seconds, eval_every: never}",
                    "checkpoint.every=1 hour"};
  const int64_t steps = run("run", timed).step;
  EXPECT_GE(metrics("run").back()["elapsed"], 0.3);
  EXPECT_EQ(select_checkpoint("run").step(), steps);
  EXPECT_EQ(run("run", timed).ending, Outcome::Ending::kAlreadyFinished);
}

TEST_F(Training, PatienceCountsAcrossAnInterruption) {
  const Words overrides =
      scripted("[0.5, 0.9, 0.8, 0.7, 0.6, 0.95]") + Words{"hooks.1={type: early_stopping, metric: score, patience: 3}",
                                                          "checkpoint.best=score", "train.duration=12 steps"};
  run("run", overrides, "4 steps");
  const Outcome outcome = run("run", overrides);
  EXPECT_EQ(outcome.step, 5);
  EXPECT_THAT(outcome.summary, mentions("early stopping", "score 0.9000 at step 2"));
  EXPECT_EQ(select_checkpoint("run").step(), 2);
  EXPECT_EQ(select_checkpoint("run", "last").step(), 5);
  EXPECT_EQ(column("run", "step", {{"scope", "step"}}), Json({3, 5}));

  EXPECT_EQ(run("run", overrides).ending, Outcome::Ending::kAlreadyFinished);
  EXPECT_EQ(run("run", overrides + Words{"hooks.1.patience=4"}).step, 10);
}

TEST_F(Training, AnInterruptionDoesNotCountAsAnEvaluation) {
  const Words overrides =
      scripted("[0, 0.5, 0.99, 0.6, 0.1]") + Words{"train.eval_every=2 steps", "checkpoint.best=score"};
  run("run", overrides, "3 steps");
  EXPECT_EQ(metrics("run").back()["score"], 0.99);
  run("run", overrides);
  EXPECT_EQ(select_checkpoint("run", "best:score").step(), 4);
}

TEST_F(Training, NaNIsNeverTheBest) {
  run("run", scripted("[-1, 0.9, 0.5, -1]") + Words{"checkpoint.best=[{metric: score, mode: min}, loss]"});
  EXPECT_EQ(select_checkpoint("run").step(), 3);
  EXPECT_TRUE(metrics("run", {{"split", "eval"}}).front()["score"].is_null());
  EXPECT_THAT(names_in("run/checkpoints"), Contains("best-loss"));
}

TEST_F(Training, DivergingStopsTheRunAndKeepsTheLastGoodCheckpoint) {
  for (const char* checkpoints : {"checkpoint={every: 1 step, keep: 1}", "checkpoint.every=never"}) {
    fs::remove_all("run");
    const Words overrides{"model=lenet", "optimizer.lr=1e4", "schedule=constant",
                          "train={duration: 1000 steps, log_every: never}", checkpoints};
    EXPECT_THAT([&] { run("run", overrides); },
                ::testing::ThrowsMessage<Error>(mentions("diverged", "at step", "optimizer.lr")));
    for (const std::string& name : names_in("run/checkpoints")) {
      EXPECT_TRUE(flatten(saved("run/checkpoints/" + name)).isfinite().all().item<bool>());
    }
    EXPECT_EQ(names_in("run/checkpoints").size(), std::string_view(checkpoints).ends_with("never") ? 0 : 1);
  }
}

std::vector<std::string> calls;

struct Recorder final : Hook {
  using Kind = Hook;
  static constexpr auto kName = "recorder";
  static constexpr auto kHelp = "";

  std::string label;
  int64_t order = 0;
  int64_t steps = 0;

  void describe(Fields& fields) {
    fields.add("label", label, "");
    fields.add("order", order, "");
  }
  std::unique_ptr<Hook> build(const Context& /*context*/) const { return std::make_unique<Recorder>(*this); }

  int priority() const override { return static_cast<int>(order); }
  void on_step(stoker::Run& /*run*/) override { calls.push_back(label + std::to_string(++steps)); }
  std::string state_key() const override { return kName; }
  Json save() override { return steps; }
  void restore(const Json& state) override { steps = state; }
};

TEST_F(Training, UsersHooksRunByPriorityAndKeepTheirState) {
  Registry registry = toy_components();
  registry.add<Recorder>();
  const Recipe with_hooks = load_recipe(
      "images.yaml", {"hooks=[{type: recorder, label: a}, {type: recorder, label: b, order: -1}]"}, registry);
  calls.clear();
  for (const double steps : {1, 2}) train(with_hooks, registry, {.folder = "run", .stop_at = Duration::steps(steps)});
  EXPECT_THAT(calls, ElementsAre("b1", "a1", "b2", "a2"));
}

}  // namespace
}  // namespace stoker::test
