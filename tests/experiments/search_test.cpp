#include <csignal>

#include "stoker/base/text.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/experiments/sweep.h"
#include "stoker/report/sweep_log.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Searches = WithRecipes;
using report::SweepLog;

std::vector<Sweep::Trial> trials_of_search(const std::string& text) {
  write("search.yaml", "base: images.yaml\nsearch: " + text);
  return load_sweep("search.yaml", {}, builtin_components()).trials;
}

/// Returns each trial's status and the last step that it logged.
std::multiset<std::string> endings(const fs::path& folder) {
  std::multiset<std::string> all;
  for (const SweepLog::Trial& trial : SweepLog::read(folder).trials)
    all.insert(fmt::format("{} {}", trial.status, metrics(SweepLog::run_of(folder, trial)).back()["step"].dump()));
  return all;
}

int64_t trials_with_weights(const fs::path& folder) {
  std::set<fs::path> runs;
  for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
    if (file.extension() == ".safetensors") runs.insert(file.parent_path().parent_path());
  }
  return std::ssize(runs);
}

TEST_F(Searches, DrawFromTheirRangesAndKeepTheFirstTrialsWhenTheyGrow) {
  const std::string space =
      "space: {optimizer: {lr: {log_uniform: [1e-4, 1]}, momentum: {uniform: [0.998, 0.999]}}, train.batch_size: "
      "{integer: [2, 4]}, model.norm: {choice: [batch, group]}}}";
  const std::vector<Sweep::Trial> trials = trials_of_search("{trials: 200, " + space);
  ASSERT_EQ(trials.size(), 200);
  std::map<std::string, std::multiset<std::string>> drawn;
  int low_rates = 0;
  for (const Sweep::Trial& trial : trials) {
    for (const auto& [key, value] : trial.settings.items()) drawn[key].insert(value);
    const auto number = [&](const char* key) { return std::stod(trial.settings[key].get<std::string>()); };
    low_rates += number("optimizer.lr") < 1e-2 ? 1 : 0;
    EXPECT_NEAR(number("optimizer.momentum"), 0.9985, 0.000501);
  }
  EXPECT_NEAR(low_rates, 100, 25);
  for (const char* size : {"2", "3", "4"})
    EXPECT_NEAR(static_cast<double>(drawn["train.batch_size"].count(size)), 67, 25);
  EXPECT_NEAR(static_cast<double>(drawn["model.norm"].count("group")), 100, 25);
  EXPECT_LT(drawn["optimizer.momentum"].count("0.998"), 10);
  EXPECT_EQ(trials_of_search("{trials: 3, " + space).back().name, trials[2].name);
  EXPECT_NE(trials_of_search("{trials: 3, seed: 1, " + space).back().name, trials[2].name);
}

TEST_F(Searches, MistakesAreRefusedWithTheirLine) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"{trials: 2, space: {optimizer.lr: [1, 2]}}", "must be a distribution"},
           {"{trials: 2, space: {optimizer.lr: {loguniform: [1, 2]}}}", "log_uniform"},
           {"{trials: 2, space: {optimizer.lr: {log_uniform: [0, 2]}}}", "above 0"},
           {"{trials: 2, space: {optimizer.lr: {uniform: [2, 1]}}}", "the lower one first"},
           {"{trials: 2, space: {optimizer.lr: {uniform: [1, 2]}}}\ngrid: {optimizer.lr: [1]}", "also sets"}}) {
    EXPECT_THAT([file = text] { trials_of_search(file); }, is_refused("search.yaml:2", message));
  }
}

TEST_F(Searches, HalvingContinuesTheBestThirdsSurvivesAKillAndKeepsOnlyTheWinnersWeights) {
  const std::string text =
      "base: images.yaml\nsearch: {trials: 9, space: {optimizer.lr: {log_uniform: [1e-4, 0.1]}}}\n";
  const Words command{"sweep", "search.yaml", "train.duration=18 steps", "--out"};
  write("search.yaml", text + "prune: halving");
  Command killed(command + Words{"pruned"});
  killed.await("the best 3 of 9");
  killed.process().signal(SIGKILL);
  killed.process().wait();
  const Result result = stoker(command + Words{"pruned"});
  ASSERT_EQ(result.status, 0) << result.errors;
  const std::multiset<std::string> ended = endings("pruned");
  EXPECT_EQ(Json({ended.count("pruned 2"), ended.count("pruned 6"), ended.count("finished 18")}), Json({6, 2, 1}));
  const fs::path winner = SweepLog::read("pruned").winner("pruned");
  EXPECT_THAT(result.errors, HasSubstr("the winner is " + winner.string()));
  EXPECT_EQ(trials_with_weights("pruned"), 1);
  const SweepLog log = SweepLog::read("pruned");
  const SweepLog::Trial& loser = *std::ranges::find(log.trials, "pruned", &SweepLog::Trial::status);
  EXPECT_THAT([&] { select_checkpoint(SweepLog::run_of("pruned", loser)); },
              is_refused("did not win", "keep_checkpoints: all"));

  write("search.yaml", text);
  ASSERT_EQ(stoker(command + Words{"full"}).status, 0);
  EXPECT_EQ(trials_with_weights("full"), 1);
  expect_identical_runs(winner, SweepLog::read("full").winner("full"));
}

TEST_F(Searches, ACooldownPassesThroughTheRestOfTheScheduleAndIsNotSaved) {
  const auto cooled_loss = [](const std::string& folder, const Words& settings) {
    const Result result =
        stoker(Words{"train", "images.yaml", "--out", folder, "--stop-at", "8 steps", "--cooldown"} + settings);
    EXPECT_THAT(result.output, HasSubstr("after a cooldown: eval loss")) << result.errors;
    return RunFolder::notes_in(folder).at("paused").at("cooldown").at("loss").get<double>();
  };
  const auto falling_at = [](int step, int duration) {
    return Words{fmt::format("schedule={{type: step, milestones: [{} steps], factor: 0.1}}", step),
                 fmt::format("train={{duration: {} steps, threads: 1}}", duration), "model.norm=group"};
  };
  // The cooldown has two steps. In the long run, each of them stands for ten.
  run("short", falling_at(9, 10));
  const double expected = metrics("short").back()["loss"];
  EXPECT_EQ(cooled_loss("long", falling_at(18, 28)), expected);
  EXPECT_NEAR(cooled_loss("ranks", falling_at(18, 28) + Words{"parallel.data=2"}), expected, 1e-5);

  run("long", falling_at(18, 28));
  run("unbroken", falling_at(18, 28));
  EXPECT_TRUE(flatten(saved("long")).equal(flatten(saved("unbroken"))));
}

TEST_F(Searches, ATrialIsScoredByItsCooldownUnlessItHasFinished) {
  write("search.yaml", R"(base: images.yaml
prune: halving
rank_by: {metric: loss, mode: max}
cases:
  - {optimizer.lr: 0.01}
  - {optimizer.lr: 0.02}
  - {optimizer.lr: 0.03}
  - {optimizer.lr: 0, model.norm: group, train.eval_every: 1 step, hooks: [{type: early_stopping, patience: 1}]}
)");
  ASSERT_EQ(stoker({"sweep", "search.yaml", "train.duration=18 steps", "--out", "out"}).status, 0);
  const SweepLog log = SweepLog::read("out");
  EXPECT_EQ(log.trials.back().status, "finished");
  EXPECT_LT(metrics(SweepLog::run_of("out", log.trials.back())).back()["step"], 6);
  EXPECT_THAT(log.trials.back().error, ::testing::IsEmpty());
  ASSERT_GE(std::ranges::count(log.trials, "pruned", &SweepLog::Trial::status), 1);
  for (const SweepLog::Trial& trial : log.trials) {
    if (trial.status != "pruned") continue;
    const Json notes = RunFolder::notes_in(SweepLog::run_of("out", trial));
    EXPECT_EQ(trial.scores.back().at(1), notes.at("paused").at("cooldown").at("loss"));
    EXPECT_THAT(trial.error, HasSubstr("after 33% of training and a cooldown"));
  }
}

TEST_F(Searches, TrialsThatAreAddedLaterAreComparedAtTheSameShareOfTraining) {
  for (const char* rates : {"[0.01, 0.02, 0.03]", "[0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09]"}) {
    write("search.yaml", fmt::format("base: images.yaml\ngrid: {{optimizer.lr: {}}}\nprune: halving", rates));
    ASSERT_EQ(stoker({"sweep", "search.yaml", "train.duration=18 steps", "--out", "out"}).status, 0);
  }
  EXPECT_EQ(endings("out").count("pruned 2"), 4);
}

TEST_F(Searches, ATrialThatLostItsWeightsIsTrainedAgainWhenTheyAreWanted) {
  const auto sweep_with = [](const std::string& more) {
    write("search.yaml", "base: images.yaml\ngrid: {optimizer.lr: [0, 0.05]}\n" + more);
    EXPECT_EQ(stoker({"sweep", "search.yaml", "--out", "out"}).status, 0);
    return select_checkpoint("out").fingerprint();
  };
  const std::string best = sweep_with("");
  EXPECT_NE(sweep_with("rank_by: {metric: loss, mode: max}"), best);
  EXPECT_EQ(trials_with_weights("out"), 1);
  EXPECT_EQ(sweep_with("keep_checkpoints: all"), best);
  EXPECT_EQ(trials_with_weights("out"), 2);
}

TEST_F(Searches, TheRangeTestSuggestsARateThatTrainsAndWritesNothing) {
  fs::create_directory("cache");
  const Words before = names_in(".");
  const Result result = stoker({"find-lr", "images.yaml", "--from", "1e-5", "--to", "1000", "--json"});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_EQ(names_in("."), before);
  const Json found = parse_json(result.output);
  EXPECT_EQ(found["curve"][0]["lr"], 1e-5);
  run("run", {"optimizer.lr=" + found["suggestion"].dump(), "train.duration=40 steps"});
  EXPECT_LT(column("run", "loss", {{"scope", "epoch"}}).back(), 0.9 * found["curve"][0]["loss"].get<double>());
  EXPECT_THAT(stoker({"find-lr", "images.yaml", "--to", "1e-6"}).output, mentions("*", "1e-7", "no suggestion"));
}

TEST_F(Searches, MlflowAddressesWithCredentialsAreRefusedWithoutAnEcho) {
  const Result result =
      stoker({"train", "images.yaml", "hooks=[{type: mlflow, uri: 'http://me:secret@localhost'}]", "--out", "run"});
  EXPECT_THAT(result.errors, ::testing::AllOf(HasSubstr("MLFLOW_TRACKING_PASSWORD"), Not(HasSubstr("secret"))));
  EXPECT_FALSE(fs::exists("run"));
}

}  // namespace
}  // namespace stoker::test
