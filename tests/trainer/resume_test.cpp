#include "stoker/checkpoint/selection.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"
#include "tests/support/toys.h"

namespace stoker::test {
namespace {

using Resume = WithRecipes;
using Ending = Outcome::Ending;

Outcome branch(const fs::path& folder, const fs::path& checkpoint, const Words& overrides) {
  return train(recipe(overrides), toy_components(), {.folder = folder, .from = Checkpoint(checkpoint)});
}

TEST_F(Resume, IsBitForBitMidEpochAndOnABoundary) {
  for (const char* model : {"model=dropout_net", "model=resnet8"}) {
    const Words overrides{model, "train.micro_batch_size=9"};
    fs::remove_all("whole");
    run("whole", overrides);
    for (const char* stop : {"0 steps", "5 steps", "2 epochs"}) {
      SCOPED_TRACE(stop);
      fs::remove_all("broken");
      EXPECT_EQ(run("broken", overrides, stop).ending, Ending::kStopped);
      EXPECT_EQ(run("broken", overrides).ending, Ending::kFinished);
      expect_identical_runs("broken", "whole");
    }
  }
}

/// The contract of every registered optimizer, schedule and hook, so that a new one is covered by default.
TEST_F(Resume, HoldsForEveryComponentWithState) {
  const Registry registry = builtin_components();
  std::vector<Words> variants;
  for (const std::string& name : registry.names("optimizer")) variants.push_back({"optimizer=" + name});
  for (const std::string& name : registry.names("hook")) {
    // `parity/test_mlflow.py` resumes a run of that hook, which needs a server.
    if (name != "mlflow") variants.push_back({"hooks=[" + name + "]"});
  }
  for (const std::string& name : registry.names("schedule")) {
    variants.push_back({"schedule=" + name});
    if (name == "step") variants.back().emplace_back("schedule.milestones=[2 steps, 7 steps]");
    if (name == "plateau") variants.back().emplace_back("schedule={patience: 1, min_delta: 9}");
  }
  for (const Words& variant : variants) {
    SCOPED_TRACE(variant.front());
    const Words overrides = variant + Words{"train.eval_every=2 steps"};
    fs::remove_all("runs");
    run("runs/whole", overrides);
    for (const char* stop : {"3 steps", "4 steps", "7 steps", ""}) run("runs/broken", overrides, stop);
    expect_identical_runs("runs/broken", "runs/whole");
  }
}

TEST_F(Resume, LinesAfterTheCheckpointAreWrittenOnce) {
  const Words overrides{"train={duration: 20 steps, log_every: 1 step}", "checkpoint.every=10 steps"};
  run("whole", overrides);
  run("run", overrides, "15 steps");
  EXPECT_EQ(metrics("run").back()["step"], 15);
  fs::remove_all("run/checkpoints/step-15");
  write("run/metrics.jsonl", read("run/metrics.jsonl") + R"({"split": "tr)");
  run("run", overrides);
  expect_identical_runs("run", "whole");

  // Both runs' event files hold the same records, but for the header of the file that the resume began.
  const auto bytes = [](const fs::path& folder) {
    uintmax_t total = 0;
    for (const fs::path& file : fs::directory_iterator(folder)) total += fs::file_size(file);
    return total;
  };
  const auto extra = [&](const std::string& split) {
    return bytes("run/tensorboard/" + split) - bytes("whole/tensorboard/" + split);
  };
  EXPECT_EQ(extra("train"), extra("eval"));
  EXPECT_LT(extra("train"), 100);
}

TEST_F(Resume, ADamagedCheckpointGivesWayToTheOneBefore) {
  run("whole");
  const std::vector<std::pair<std::string, std::function<void(std::string&)>>> damages{
      {"model.safetensors", [](std::string& bytes) { bytes.resize(bytes.size() / 2); }},
      {"optimizer.safetensors", [](std::string& bytes) { bytes.back() ^= 1; }},
      {"state.json", [](std::string& bytes) { bytes.resize(40); }},
      {"state.json", [](std::string& bytes) { bytes.replace(bytes.find("\"updates\": 8"), 12, "\"updates\": 7"); }},
  };
  for (const auto& [file, damage] : damages) {
    fs::remove_all("run");
    run("run", Words{}, "8 steps");
    std::string bytes = read("run/checkpoints/step-8/" + file);
    damage(bytes);
    write("run/checkpoints/step-8/" + file, bytes);
    run("run");
    expect_identical_runs("run", "whole");
    EXPECT_THAT(read("run/train.log"),
                mentions("damaged checkpoint step-8", file, "resuming from run/checkpoints/step-4"));
    EXPECT_THAT(names_in("run/checkpoints"), Contains("damaged-8"));
  }
}

TEST_F(Resume, NeverStartsOverSilently) {
  run("run", Words{}, "2 steps");
  const std::string state = read("run/checkpoints/step-2/state.json");
  write("run/checkpoints/step-2/state.json", std::string(state).replace(state.find(": 2,"), 4, ": 99,"));
  EXPECT_THAT([] { run("run"); }, is_refused("format version 99"));
  fs::remove("run/checkpoints/step-2/state.json");
  EXPECT_THAT([] { run("run"); }, is_refused("every checkpoint", "--fresh"));
}

TEST_F(Resume, AChangeToWhatIsComputedIsRefusedByName) {
  run("run", Words{}, "5 steps");
  const std::string before = read("run/recipe.yaml");
  EXPECT_THAT([] { run("run", {"optimizer.lr=0.1", "seed=3"}); },
              is_refused("optimizer.lr was 0.05 and is now 0.1", "seed was 0", "--fresh", "--from"));
  EXPECT_THAT([] { run("run", {"train.duration=2 epochs"}); }, is_refused("train.duration was 3 epochs"));
  write_all("other", mnist_files(50, 21));
  EXPECT_THAT([] { run("run", {"data.root=other"}); }, is_refused("data.root", "other samples"));
  EXPECT_EQ(read("run/recipe.yaml"), before);

  write("run/recipe.yaml", std::string(before).replace(before.find("lr: 0.05"), 8, "lr: 0.07"));
  EXPECT_THAT([] { run("run", recipe({}, "run")); }, is_refused("optimizer.lr was 0.05", "run/recipe.yaml:"));
}

TEST_F(Resume, HowTheRunIsExecutedMayChange) {
  const Words lenet{"model=lenet", "data.holdout=0.1"};
  run("whole", lenet);
  run("run", lenet, "5 steps");
  fs::rename("data", "moved");
  run("run", lenet + Words{"data.root=moved", "train={micro_batch_size: 5, threads: 1, log_every: 1 step}",
                           "checkpoint.best=loss", "loader.workers=2"});
  EXPECT_LT(distance(flatten(saved("run")), flatten(saved("whole"))), 1e-5);
}

TEST_F(Resume, AFinishedRunStaysAsItIsUnlessGivenLonger) {
  for (const char* checkpoints : {"checkpoint.every=1 epoch", "checkpoint.every=never"}) {
    fs::remove_all("run");
    run("run", {checkpoints});
    const std::string lines = read("run/metrics.jsonl");
    EXPECT_EQ(run("run", {checkpoints}).ending, Ending::kAlreadyFinished);
    EXPECT_EQ(read("run/metrics.jsonl"), lines);
    EXPECT_EQ(run("run", {checkpoints, "train.duration=4 epochs"}).step, 16);
    EXPECT_EQ(column("run", "step", {{"split", "eval"}}), Json({4, 8, 12, 16}));
    EXPECT_THAT(read("run/train.log"), HasSubstr("stretched"));
  }
}

TEST_F(Resume, FreshMovesTheOldRunAsideAndLeavesOtherFiles) {
  run("run");
  write("run/notes.txt", "mine");
  train(recipe({"seed=1"}), toy_components(), {.folder = "run", .fresh = true});
  EXPECT_NE(results("run"), results("run.old"));
  EXPECT_EQ(select_checkpoint("run.old").step(), 12);
  EXPECT_EQ(read("run/notes.txt"), "mine");
}

TEST_F(Resume, ABranchKeepsStateAndPosition) {
  run("trunk");
  branch("same", "trunk/checkpoints/step-4", {});
  EXPECT_TRUE(flatten(saved("same")).equal(flatten(saved("trunk"))));
  branch("slower", "trunk/checkpoints/step-4", {"schedule=constant", "optimizer.lr=0.001"});
  EXPECT_EQ(column("slower", "lr", {{"scope", "step"}}), Json({0.001, 0.001, 0.001}));
  EXPECT_THAT([] { branch("other", "trunk/checkpoints/step-4", {"train.batch_size=8"}); },
              is_refused("train.batch_size", "init.from"));
  EXPECT_THAT([] { branch("other", "trunk/checkpoints/step-12", {}); }, is_refused("train.duration", "beyond step 12"));
  EXPECT_THAT([] { branch("same", "trunk/checkpoints/step-8", {}); }, is_refused("did not start from"));
}

TEST_F(Resume, InitTakesTheWeightsAlone) {
  run("trunk");
  run("run", {"init.from=trunk", "optimizer=adam"}, "0 steps");
  EXPECT_TRUE(flatten(saved("run")).equal(flatten(saved("trunk"))));
  EXPECT_THAT([] { run("wider", {"init.from=trunk", "model.widths=[4, 16]"}); },
              is_refused("does not fit", "stages.1.conv.weight"));
}

}  // namespace
}  // namespace stoker::test
