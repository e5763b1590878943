#include "stoker/base/text.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using CommandLine = WithRecipes;

TEST_F(CommandLine, TrainsEvaluatesAndExports) {
  const Result trained = stoker({"train", "images.yaml", "checkpoint.best=loss"});
  ASSERT_EQ(trained.status, 0) << trained.errors;
  const std::string folder = split(trained.output, '\n').front();
  EXPECT_THAT(folder, ::testing::MatchesRegex("runs/images-[0-9a-f]{8}"));
  EXPECT_THAT(trained.errors, ::testing::AllOf(mentions("step 3 ", "s left"), Not(HasSubstr("\r"))));
  EXPECT_THAT(stoker({"train", folder}).output, HasSubstr("already finished at step 9"));

  const Result evaluated = stoker({"eval", folder, "--checkpoint", "last", "--json"});
  EXPECT_EQ(Json::parse(evaluated.output)["loss"], metrics(folder).back()["loss"]);
  EXPECT_THAT(evaluated.errors, HasSubstr("step-9"));
  EXPECT_THAT(stoker({"eval", folder, "--split", "train", "data.limit.train=7"}).output,
              ::testing::ContainsRegex("samples +7\n"));

  fs::rename(folder, "copy");
  fs::remove_all("data");
  const Result exported = stoker({"export", "copy", "out"});
  EXPECT_THAT(exported.errors, HasSubstr("best-loss"));
  EXPECT_THAT(names_in("out"), ElementsAre("classifier.py", "config.json", "model.safetensors"));
  EXPECT_EQ(Json::parse(read("out/config.json"))["model"]["widths"], Json({4, 8}));
  EXPECT_EQ(stoker({"export", "copy", "out"}).status, 0);
  EXPECT_EQ(stoker({"export", "copy", "copy/checkpoints/step-9"}).status, 2);
}

TEST_F(CommandLine, BadInputExitsWithStatus2AndItsCause) {
  write_all("cut", mnist_files(5, 5));
  fs::resize_file("cut/t10k-images-idx3-ubyte", 100);
  write_all("wrong", mnist_files(5, 5));
  write("wrong/train-labels-idx1-ubyte", "hello, world");
  write("project/recipe.yaml", "mine");
  const std::vector<std::pair<Words, std::string>> cases{
      {{"train", "images.yaml", "data.root=cut"}, "t10k-images-idx3-ubyte is cut short"},
      {{"train", "images.yaml", "data.root=wrong"}, "train-labels-idx1-ubyte is not an IDX file"},
      {{"train", "images.yaml", "optimizer.momentun=0.9"}, "optimizer.momentun is not an option"},
      {{"train", "images.yaml", "optimizer.momentum=1.5"}, "optimizer.momentum must be below 1"},
      {{"train", "images.yaml", "--stop-at", "soon"}, "--stop-at must be a duration"},
      {{"train", "images.yaml", "--out", "project"}, "would overwrite its recipe.yaml"},
      {{"train", "images.yaml", "--out", "images.yaml"}, "cannot create the folder"},
      {{"train", "images.yaml", "--frsh"}, "--frsh"},
      {{"eval", "data"}, "data is not a run"},
      {{"list", "modle"}, "did you mean model?"},
      {{}, "train"},
  };
  for (const auto& [arguments, cause] : cases) {
    const Result result = stoker(arguments);
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_THAT(result.errors, HasSubstr(cause));
  }
  EXPECT_EQ(read("project/recipe.yaml"), "mine");
}

TEST_F(CommandLine, ListsEverythingWithItsOptions) {
  const std::string everything = stoker({"list"}).output;
  const Registry registry = builtin_components();
  for (const std::string& kind : registry.kinds()) {
    for (const std::string& name : registry.names(kind)) EXPECT_THAT(everything, HasSubstr("  " + name + " "));
  }
  EXPECT_THAT(stoker({"list", "optimizer", "adamw"}).output,
              mentions("weight_decay = 0.01", "groups.N.match = required"));
  EXPECT_THAT(stoker({"list", "keys", "train"}).output, HasSubstr("train.log_every = 50 steps"));
  EXPECT_THAT(stoker({"list", "recipe", "quickstart"}).output, HasSubstr("data: fashion_mnist"));
}

}  // namespace
}  // namespace stoker::test
