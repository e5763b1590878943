#include "stoker/formats/yaml.h"
#include "stoker/recipe/recipe_files.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Recipes = WithRecipes;

std::string setting(const Recipe& recipe, const std::string& key) {
  return Source{recipe.write(), ""}.at(key).value.str();
}

fs::path folder_of(const Recipe& recipe) { return default_run_folder(recipe, std::nullopt); }

TEST_F(Recipes, EveryBuiltInReadsAndSurvivesBeingWritten) {
  ASSERT_TRUE(builtin_recipes().contains("quickstart"));
  for (const auto& [name, text] : builtin_recipes()) {
    Words offline{"init.from=null"};  // That would ask the hub.
    if (text.find("model: auto") != std::string::npos) offline.emplace_back("model=llama");
    const Recipe builtin = recipe(offline, name);
    write(name + ".yaml", to_yaml(builtin.write()));
    EXPECT_EQ(recipe({}, name + ".yaml").write().str(), builtin.write().str());
    EXPECT_EQ(folder_of(recipe({}, name + ".yaml")), folder_of(builtin));
    EXPECT_TRUE(text.starts_with("# ")) << name << " needs a first line for `stoker list`";
  }
}

TEST_F(Recipes, EveryOptionHasHelp) {
  const Registry registry = builtin_components();
  std::vector<OptionHelp> options = help_for<Recipe>();
  for (const std::string& kind : registry.kinds()) {
    for (const std::string& name : registry.names(kind))
      std::ranges::copy(registry.find(kind, name)->help(), std::back_inserter(options));
  }
  for (const OptionHelp& option : options) EXPECT_NE(option.help, "") << option.key;
}

TEST_F(Recipes, AutomaticDurationSuitsTheSizeOfTheData) {
  const TrainOptions train = recipe({"train.duration=auto"}).train;
  const auto duration = [&](int64_t samples, int64_t batch_size) {
    return train.duration_for({.samples = samples, .batch_size = batch_size}).str();
  };
  EXPECT_EQ(duration(100, 32), "30 epochs");
  EXPECT_EQ(duration(10'000, 32), "5 epochs");
  EXPECT_EQ(duration(10'000, 256), "5 epochs");
  EXPECT_EQ(duration(10'000, 8), "3 epochs");
  EXPECT_EQ(duration(1'000'000, 32), "2 epochs");
}

TEST_F(Recipes, EverySpellingOfANumberIsTheSameRun) {
  const fs::path expected = folder_of(recipe({"optimizer.lr=0.001"}));
  for (const std::string number : {"1e-3", "1.0e-3", "0.001", "1E-03", "+.001", "'0.001'", "0.001_0"}) {
    EXPECT_EQ(folder_of(recipe({"optimizer.lr=" + number})), expected) << number;
    write("sub/images.yaml", "extends: ../images.yaml\noptimizer: {lr: " + number + "}");
    EXPECT_EQ(folder_of(recipe({}, "sub/images.yaml")), expected) << number;
  }
  EXPECT_NE(folder_of(recipe({"optimizer.lr=0.002"})), expected);
}

TEST_F(Recipes, TheFolderIgnoresWhatMayChangeOnAResume) {
  EXPECT_EQ(folder_of(recipe({"train={duration: 9 epochs, micro_batch_size: 2, threads: 1, log_every: never}",
                              "data.root=elsewhere", "checkpoint.keep=all", "hooks=[early_stopping]",
                              "loader.workers=2", "seed=0"})),
            folder_of(recipe()));
}

TEST_F(Recipes, ExtendsAndOverridesMergeAlike) {
  write("sub/child.yaml",
        "extends: quickstart\ndata.root: ../a b\noptimizer: sgd\nschedule: null\nhooks: [early_stopping]\n");
  const Recipe child =
      recipe({"hooks.0.patience=7", "model.widths.1=5", "init.from=~/w", "data.transforms.train=[]"}, "sub/child.yaml");
  EXPECT_EQ(setting(child, "data.root"), fs::current_path() / "a b");
  EXPECT_EQ(setting(child, "init.from"), resolve_path("w", std::getenv("HOME")));
  EXPECT_EQ(setting(child, "optimizer.weight_decay"), "0");
  EXPECT_EQ(setting(child, "schedule"), "{type: constant, warmup: 0 steps}");
  EXPECT_EQ(setting(child, "hooks.0"), "{type: early_stopping, metric: loss, mode: min, min_delta: 0, patience: 7}");
  EXPECT_EQ(setting(child, "model.widths"), "[16, 5, 64]");
}

TEST_F(Recipes, AnOverrideCanReachIntoADefaultList) {
  EXPECT_EQ(setting(recipe({"data=cifar10", "data.transforms.train.0.padding=2"}), "data.transforms.train.0"),
            "{type: random_crop, size: 32, padding: 2}");
}

TEST_F(Recipes, AnOmittedEvaluationListTakesTrainingsSizeAndNormalisation) {
  EXPECT_EQ(setting(recipe({"data.transforms.train.0={type: random_resized_crop, size: 12}"}), "data.transforms.eval"),
            "[{type: resize, size: [12], interpolation: bilinear}, {type: center_crop, size: 12}, {type: normalize, "
            "mean: [0.5], std: [0.5]}]");
  EXPECT_EQ(setting(recipe({"data.transforms.eval=[]"}), "data.transforms.eval"), "[]");
}

TEST_F(Recipes, AMistakeInAFileNamesItsLine) {
  write("r.yaml", "extends: images.yaml\noptimizer:\n  lr: 0.1\n  momentun: 0.9\n");
  EXPECT_THAT([] { recipe({}, "r.yaml"); },
              ::testing::ThrowsMessage<InputError>(
                  "r.yaml:4: optimizer.momentun is not an option of sgd; did you mean momentum?"));
  write("r.yaml", "task: image_classification\ndata: mnist\nmodel: lenet\noptimizer: sgd\ntrain: {duration: 1 step}");
  EXPECT_THAT([] { recipe({}, "r.yaml"); }, is_refused("r.yaml:5: train.batch_size is missing"));
  write("r.yaml", "extends: ./r.yaml");
  EXPECT_THAT([] { recipe({}, "r.yaml"); }, is_refused("r.yaml:1", "circle"));
  write("r.yaml", "");
  EXPECT_THAT([] { recipe({}, "r.yaml"); }, is_refused("r.yaml is empty"));
  EXPECT_THAT([] { recipe({}, "quikstart"); }, is_refused("did you mean quickstart?"));
}

TEST_F(Recipes, ABadValueIsRefusedBeforeAnythingIsWritten) {
  struct Case {
    Words overrides;
    std::string message;
  };
  const std::vector<Case> cases{
      {{"batch_size=3"}, "did you mean train.batch_size?"},
      {{"optimizer.momentun=null"}, "did you mean momentum?"},
      {{"model=resnet19"}, "did you mean resnet18?"},
      {{"model.norm=layer"}, "choose from batch"},
      {{"optimizer.lr=-1"}, "optimizer.lr must be at least 0; got -1"},
      {{"optimizer.lr=0,1"}, "optimizer.lr must be a number"},
      {{"optimizer.lr=.nan"}, "optimizer.lr must be a number"},
      {{"train.batch_size=0"}, "train.batch_size must be at least 1"},
      {{"train.batch_size=2.5"}, "must be a whole number"},
      {{"train.duration=10"}, "such as 10 epochs"},
      {{"train.duration=0epochs"}, "train.duration must be above 0"},
      {{"train.log_every=0 steps"}, "train.log_every must be above 0"},
      {{"train=3"}, "train must be a map"},
      {{"model.widths=[4, 0]"}, "model.widths.1 must be at least 1"},
      {{"loader.shuffle=maybe"}, "true or false"},
      {{"data.holdout=1"}, "data.holdout must be"},
      {{"data.transforms.train.0.size=19"}, "data.transforms.train.0.size must fit the 16×16 image"},
      {{"data.transforms.train.2.mean=[1, 2, 3]"}, "one for each of the 1 channels"},
      {{"model=lenet", "data.transforms.train.0.size=12"}, "at least 16×16"},
      {{"model=lenet", "data.transforms.eval=[{type: resize, size: 30}]"}, "images of one size"},
      {{"train.batch_size=51", "loader.drop_last=true"}, "at most the 50 training samples"},
      {{"schedule.end_lr=1"}, "schedule.end_lr must be at most optimizer.lr"},
      {{"checkpoint.best=acuracy"}, "did you mean accuracy?"},
      {{"hooks=[early_stopping]", "train.eval_every=never"}, "hooks.0 needs evaluations"},
      {{"init.from=nowhere"}, "init.from must be a file or folder that exists"},
      {{"data={type: sequences}"}, "needs labelled images"},
  };
  for (const auto& [overrides, message] : cases) {
    EXPECT_THAT([&] { run("runs/new", overrides); }, is_refused(message));
    EXPECT_FALSE(fs::exists("runs"));
  }
}

}  // namespace
}  // namespace stoker::test
