#include "stoker/experiments/sweep.h"

#include <csignal>

#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/report/sweep_log.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Sweeps = WithRecipes;
using report::SweepLog;

Sweep sweep(const std::string& text) {
  write("sweep.yaml", "base: images.yaml\n" + text);
  return load_sweep("sweep.yaml", {}, builtin_components());
}

Words statuses(const fs::path& folder) {
  Words all;
  for (const SweepLog::Trial& trial : SweepLog::read(folder).trials) all.push_back(trial.status);
  return all;
}

TEST_F(Sweeps, CrossCasesWithTheGridAndTheSeeds) {
  const Sweep crossed = sweep(
      "cases: [{train.batch_size: 8, optimizer.lr: 0.1}, {train.batch_size: 4, optimizer.lr: 0.05}]\n"
      "grid: {model: {norm: [batch, group]}, train.recompute: [false, true]}\nseeds: [3, 4, 5]\n");
  ASSERT_EQ(crossed.trials.size(), 24);
  EXPECT_THAT(crossed.keys, ElementsAre("train.batch_size", "optimizer.lr", "model.norm", "train.recompute", "seed"));
  EXPECT_EQ(
      crossed.trials.back().settings.dump(),
      R"({"train.batch_size":"4","optimizer.lr":"0.05","model.norm":"group","train.recompute":"all","seed":"5"})");

  const Sweep spelt = sweep("grid: {optimizer.lr: [1e-3, 1.0e-3, 0.001]}");
  ASSERT_EQ(spelt.trials.size(), 1);
  EXPECT_EQ(default_run_folder(spelt.trials[0].recipe.value_or(Recipe()), {}).string().substr(9),
            default_run_folder(recipe({"optimizer.lr=0.001", "data.holdout=0.1"}), {}).string().substr(12));
  EXPECT_EQ(load_sweep("accumulation-study", {"data.root=data"}, builtin_components()).trials.size(), 48);
  const Words text{"data={vocab: vocab.txt, train: corpus.txt, eval: corpus.txt}"};
  const Words tokens{"data={vocab: bpe, train: corpus.txt, eval: corpus.txt}"};
  const Words images{"data={type: mnist, root: data}"};
  for (const auto& [name, data, trials] : {std::tuple{"thor-cifar10-tuning", images, 19},
                                           {"thor-cifar10-race", images, 9},
                                           {"thor-bert-tuning", text, 21},
                                           {"thor-bert-race", text, 12},
                                           {"thor-llama-tuning", tokens, 12},
                                           {"thor-llama-race", tokens, 9}}) {
    EXPECT_THAT(
        load_sweep(name, data, builtin_components()).trials,
        ::testing::AllOf(::testing::SizeIs(trials), ::testing::Each(::testing::Field(&Sweep::Trial::error, ""))));
  }
}

TEST_F(Sweeps, MistakesAreRefusedBeforeTheFirstTrial) {
  const std::string hundred = fmt::format("{}", std::vector(100, 1));
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"grid: {optimizer.lrr: [1, 2]}", "sweep.yaml:2: optimizer.lrr is not an option of sgd; did you mean lr?"},
           {"gird: {}", "did you mean grid?"},
           {"grid: {optimizer.lr: 0.1}", "sweep.yaml:2: grid.optimizer.lr must be a list"},
           {"cases: [3]", "must be a map"},
           {"grid: {task.label_smoothing: [0, 0.1]}", "losses cannot be compared"},
           {"rank_by: acuracy", "did you mean accuracy?"},
           {fmt::format("grid: {{a: {0}, b: {0}, c: {0}}}", hundred), "more than 10,000 trials"}}) {
    EXPECT_THAT([file = text] { sweep(file); }, is_refused(message));
  }
}

TEST_F(Sweeps, FailuresAreRecordedAndTheRestRanked) {
  sweep(
      "cases: [{optimizer.lr: 0}, {optimizer.lr: 1e30}, {train.memory_limit: 50 kB}, {optimizer.lr: -1}, "
      "{optimizer.lr: 0.05}]");
  const Result result = stoker({"sweep", "sweep.yaml", "--out", "out"});
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_THAT(statuses("out"), ElementsAre("finished", "failed", "out of memory", "failed", "finished"));
  EXPECT_THAT(result.output, ::testing::ContainsRegex("\n1 +0.05 +1 finished.*\n2 +0 +1 finished"));

  const Words rows = split(trim(read("out/results.csv")), '\n');
  EXPECT_THAT(rows[0],
              ::testing::StartsWith("trial,status,optimizer.lr,train.memory_limit,split,step,epoch,loss,accuracy"));
  EXPECT_EQ(rows.size(), 1 + 2 * 6 + 3);
  EXPECT_THAT(rows, Contains(mentions("failed", "diverged")));
  EXPECT_THAT(read("out/report.html"), HasSubstr("out of memory"));
}

TEST_F(Sweeps, RankOnlyTrialsOfTodaysDataAndNeverOnItsTestSplit) {
  write("sweep.yaml", "base: labels.yaml\ngrid: {optimizer.lr: [0, 0.02]}\nrank_by: loss\n");
  write("test.csv", labelled_table({{"even", 7}}));
  const auto evaluated_samples = [] {
    const Result result =
        stoker({"sweep", "sweep.yaml", "--out", "out", "data.test=test.csv", "train.duration=20 steps"});
    EXPECT_EQ(result.status, 0) << result.errors;
    Json samples;
    for (const SweepLog::Trial& trial : SweepLog::read("out").trials)
      samples.push_back(metrics(SweepLog::run_of("out", trial)).back()["samples"]);
    return samples;
  };
  EXPECT_EQ(evaluated_samples(), Json({4, 4}));
  write("labels.csv", labelled_table({{"even", 30}, {"odd", 30}}));
  EXPECT_EQ(evaluated_samples(), Json({6, 6}));
  const auto run_of = [](const SweepLog::Trial& trial) { return SweepLog::run_of("out", trial); };
  const auto loss_of = [&](const SweepLog::Trial& trial) {
    return metrics(run_of(trial)).back()["loss"].get<double>();
  };
  EXPECT_EQ(select_checkpoint("out").fingerprint(),
            select_checkpoint(run_of(std::ranges::min(SweepLog::read("out").trials, {}, loss_of))).fingerprint());
}

TEST_F(Sweeps, AnInterruptedOneContinues) {
  sweep("grid: {train.duration: [2 steps, 300 steps]}");
  const Words arguments{"sweep", "sweep.yaml", "--out", "out", "train.threads=1", "train.eval_every=100 steps"};
  Command first(arguments);
  first.await("trial 1 of 2");
  first.process().signal(SIGINT);
  EXPECT_EQ(first.process().wait(), 128 + SIGINT);
  EXPECT_THAT(statuses("out"), ElementsAre("finished", ::testing::AnyOf("pending", "interrupted")));

  const Result second = stoker(arguments);
  EXPECT_THAT(second.errors, ::testing::AllOf(HasSubstr("trial 2 of 2"), Not(HasSubstr("trial 1 of 2"))));
  run("alone", {"data.holdout=0.1", "train={duration: 300 steps, threads: 1, eval_every: 100 steps}"});
  expect_identical_runs(SweepLog::run_of("out", SweepLog::read("out").trials[1]), "alone");
}

}  // namespace
}  // namespace stoker::test
