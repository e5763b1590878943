// Every number belongs to the data and the weights that it names.
#include "stoker/checkpoint/selection.h"
#include "stoker/inference/evaluate.h"
#include "stoker/report/run_log.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/pictures.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Results = WithRecipes;

const Words kPets{"data={type: image_folder, root: pets, transforms: {train: [{type: resize, size: [8, 8]}]}}"};

void write_pets(const fs::path& folder, int count, int brightness = 0) {
  for (int i = 0; i < count; ++i)
    write(folder / (i % 2 == 0 ? "cat" : "dog") / fmt::format("{}.bmp", i),
          bmp(gradient_picture(9 + i, 9) + brightness));
}

TEST_F(Results, AFinishedRunAnswersOnlyForItsOwnDataAndWeights) {
  write_pets("pets", 20);
  run("parent", kPets);
  const Words child = kPets + Words{"checkpoint.every=never", "init.from=parent"};
  run("child", child);
  EXPECT_EQ(run("child", child).ending, Outcome::Ending::kAlreadyFinished);
  run("parent", kPets + Words{"train.duration=4 epochs"});
  EXPECT_THAT([&] { run("child", child); }, is_refused("init.from", "other weights"));

  write_pets("pets", 20, /*brightness=*/1);  // The names and the sizes stay the same.
  EXPECT_THAT([&] { run("child", child); }, is_refused("other data", "--fresh"));
  EXPECT_THAT([] { run("parent", kPets + Words{"train.duration=4 epochs"}); }, is_refused("other samples"));
}

TEST_F(Results, EveryCommandMeansTheBestCheckpoint) {
  // All evaluations tie in the watched score, and the loss is lowest before the end.
  const Words overrides{"task={type: scripted, scores: [1, 1, 1, 1, 1, 1]}",
                        "hooks=[script_clock]",
                        "optimizer.lr=2",
                        "data.holdout=0.2",
                        "schedule=constant",
                        "train={duration: 6 steps, eval_every: 1 step}",
                        "checkpoint.best=[{metric: score, mode: max}]"};
  const Outcome outcome = run("run", overrides);
  const std::vector<Json> lines = metrics("run", {{"split", "eval"}});
  const Json best = std::ranges::min(lines, {}, [](const Json& line) { return line["loss"].get<double>(); });
  ASSERT_NE(best["step"], 6);

  const Checkpoint chosen = select_checkpoint("run");
  EXPECT_EQ(chosen.step(), best["step"]);
  EXPECT_EQ(report::RunLog("run", 1).outcome["loss"], best["loss"]);
  EXPECT_THAT(outcome.summary, HasSubstr(fmt::format("use best-score, from step {}", chosen.step())));
  EXPECT_THAT(toy_stoker({"export", "run", "out"}).errors, HasSubstr("best-score"));
  EXPECT_TRUE(read("out/model.safetensors") == read(chosen.folder() / Checkpoint::kModelFile));
}

TEST_F(Results, ACheckpointStaysWholeWhileTrainingReplacesIt) {
  run("run", {"checkpoint.keep=1"}, "4 steps");
  const Checkpoint opened = select_checkpoint("run");
  run("run", {"checkpoint.keep=1"});
  ASSERT_FALSE(fs::exists(opened.folder()));
  EXPECT_NEAR(evaluate(opened, Split::kEval, {}, builtin_components())["loss"],
              column("run", "loss", {{"split", "eval"}})[0], 1e-6);
}

TEST_F(Results, NothingIsSelectedOnTheTestSplit) {
  for (const std::string selector : {"checkpoint.best=loss", "hooks=[early_stopping]", "schedule=plateau"}) {
    fs::remove_all("run");
    run("run", {selector});
    EXPECT_THAT(read("run/train.log"), HasSubstr("from a holdout of the training data")) << selector;
    EXPECT_EQ(evaluate(select_checkpoint("run"), Split::kTest, {}, builtin_components())["samples"], 20);
  }
  run("watched", Words{}, "4 steps");
  EXPECT_THAT(read("watched/train.log"), HasSubstr("20 to evaluate, from the test split"));
  EXPECT_THAT([] { run("watched", {"checkpoint.best=loss"}); }, is_refused("test split", "data.holdout"));
}

TEST_F(Results, AllOfANewSetIsScoredWithoutTheOldOne) {
  write_pets("pets", 20);
  run("pictures", kPets);
  run("text", recipe({"data={holdout: 0.2, limit: {eval: 2}}", "train.duration=40 steps"}, "labels.yaml"));
  run("translation", recipe({"train.duration=1 step"}, "pairs.yaml"));
  write_pets("new", 7);
  write_all("new", parallel_files(13));
  write("new.jsonl", R"({"text": "w1 w30 w20", "label": "odd"})"
                     "\n"
                     R"({"text": "w0 w30 w20", "label": "odd"})");
  for (const char* old : {"pets", "labels.csv", "pairs"}) fs::remove_all(old);

  const auto score = [](const char* folder, const std::vector<fs::path>& data) {
    return evaluate_on(select_checkpoint(folder), data, {}, builtin_components());
  };
  EXPECT_EQ(score("pictures", {"new"})["samples"], 7);
  EXPECT_EQ(score("text", {"new.jsonl"})["accuracy"], 0.5);
  EXPECT_EQ(score("translation", {"new/source", "new/target"})["samples"], 13);
}

TEST_F(Results, AHoldoutOfChangedDataIsNotScored) {
  run("run", recipe({"data.holdout=0.2"}, "labels.yaml"));
  write("labels.csv", labelled_table({{"even", 25}, {"odd", 20}}));
  EXPECT_THAT([] { evaluate(select_checkpoint("run"), Split::kEval, {}, builtin_components()); },
              is_refused("has changed", "--data"));
}

}  // namespace
}  // namespace stoker::test
