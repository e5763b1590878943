#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/inference/evaluate.h"
#include "stoker/inference/export.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/pictures.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

/// `origin` has ten classes, and `pets` three cats to a dog: the cats dark, and the dogs bright.
class FineTuning : public WithRecipes {
 protected:
  FineTuning() {
    write_all("cifar", cifar_files(10, 4));
    run("origin", {"data=null", "data={type: cifar10, root: cifar}", "train.duration=1 step"});
    for (int i = 0; i < 24; ++i) {
      const at::Tensor pixels = gradient_picture(40 + i, 70 - i).floor_divide(4) + (i < 18 ? 0 : 190);
      write(fmt::format("pets/{}/{}/{}.png", i % 6 == 0 ? "val" : "train", i < 18 ? "cat" : "dög", i), png(pixels));
    }
  }

  static Words on_pets(const Words& overrides = {}) {
    return Words{"data={type: image_folder, root: pets}", "init.from=origin"} + overrides;
  }
  static bool is_unchanged(const std::string& name) {
    return at::equal(saved_tensor("run", name), saved_tensor("origin", name));
  }
  static Json transforms(const Words& overrides) {
    return recipe(on_pets(overrides)).write().json()["data"]["transforms"];
  }
};

TEST_F(FineTuning, AHeadKeepsTheClassesThatItKnowsAndOtherMisfitsAreListed) {
  run("run", on_pets({"init.ignore=stages.1.conv"}), "0 steps");
  EXPECT_THAT(read("run/train.log"), HasSubstr("fc: the rows of 1 of the 2 classes are taken by name"));
  EXPECT_TRUE(saved_tensor("run", "fc.weight")[0].equal(saved_tensor("origin", "fc.weight")[3])) << "cat";
  EXPECT_TRUE(is_unchanged("stages.0.conv.weight"));
  EXPECT_FALSE(is_unchanged("stages.1.conv.weight"));
  EXPECT_THAT([] { run("wide", on_pets({"model.widths=[4, 9]"})); },
              is_refused("stages.1.conv.weight ([8, 4, 3, 3] for [9, 4, 3, 3])", "init.ignore"));
  EXPECT_THAT([] { run("typo", on_pets({"init.ignore=stage.1"})); }, is_refused("init.ignore", "stage.1"));
  EXPECT_THAT([] { run("all", on_pets({"init.freeze='*'"})); }, is_refused("init.freeze", "nothing to train"));
}

TEST_F(FineTuning, WhatIsFrozenKeepsEveryBitOnAnyLayout) {
  for (const Words& layout :
       {Words{"parallel={data: 3, zero: 3}", "train.recompute=all"}, Words{"parallel.pipeline=2"}}) {
    fs::remove_all("run");
    launch(
        "run",
        on_pets({R"(init.freeze=["*", "!fc", "!stages.1.norm"])", "train.duration=3 steps", "train.ema=0.9"}) + layout);
    for (const auto& [name, tensor] : saved("run"))
      EXPECT_EQ(is_unchanged(name), name.starts_with("stages.0") || name.starts_with("stages.1.conv")) << name;
  }
}

TEST_F(FineTuning, WeightsBringTheirPreprocessing) {
  const Json of_run = transforms({})["train"];
  EXPECT_EQ(of_run[0]["size"], 32);
  EXPECT_EQ(of_run[2]["mean"][0], 0.4914);
  export_model(select_checkpoint("origin"), "export", builtin_components());
  EXPECT_EQ(transforms({"init.from=export"})["train"], of_run);

  write("export/config.json", R"({"pretrained_cfg": {"input_size": [3, 20, 20], "crop_pct": 0.9,
                                  "interpolation": "bicubic", "mean": [0.1, 0.2, 0.3], "std": [1, 1, 2]}})");
  EXPECT_EQ(transforms({"init.from=export"})["eval"], Json::parse(R"([
    {"type": "resize", "size": [22], "interpolation": "bicubic"}, {"type": "center_crop", "size": 20},
    {"type": "normalize", "mean": [0.1, 0.2, 0.3], "std": [1, 1, 2]}])"));
  EXPECT_EQ(transforms({"init.from=export", "data.transforms.train.0.size=12"})["eval"][1]["size"], 12);
  EXPECT_EQ(transforms({"init.from=export", "data.transforms.train=[]"})["eval"], Json::array());
}

TEST_F(FineTuning, BalancedWeightsAreThoseOfTheCounts) {
  const auto first_loss = [](const std::string& weights) {
    fs::remove_all("run");
    run("run", on_pets({"task.class_weights=" + weights, "train.duration=1 step"}));
    return metrics("run").front()["loss"].get<double>();
  };
  EXPECT_NEAR(first_loss("balanced"), first_loss("[1, 3]"), 1e-6);
  EXPECT_NEAR(first_loss("none"), first_loss("[2, 2]"), 1e-6);
  EXPECT_GT(std::abs(first_loss("none") - first_loss("balanced")), 1e-3);
  EXPECT_THAT([&] { first_loss("[1, 2, 3]"); }, is_refused("task.class_weights", "2 classes", "cat"));
}

TEST_F(FineTuning, TextHasClassWeightsToo) {
  write("table.csv", "text,label\nw1,a\nw2,a\nw3,a\nw4,b\n");
  const auto first_line = [](const std::string& weights) {
    fs::remove_all("run");
    run("run", recipe({"task={type: text_classification, class_weights: " + weights + "}", "train.duration=1 step",
                       "data={type: text_table, vocab: vocab.txt, train: table.csv, max_length: 8}"},
                      "bert.yaml"));
    return metrics("run").front();
  };
  const Json balanced = first_line("balanced");
  const Json plain = first_line("none");
  EXPECT_NEAR(balanced["loss"], first_line("[1, 3]")["loss"], 1e-6);
  EXPECT_NE(balanced["loss"], plain["loss"]);
  EXPECT_EQ(balanced["accuracy"], plain["accuracy"]);
}

TEST_F(FineTuning, PredictionsAndFiguresForEachClassAgreeWithTheEvaluation) {
  run("run", on_pets({"train.duration=30 steps"}));
  const Json evaluated = Json::parse(stoker({"eval", "run", "--json"}).output);
  EXPECT_EQ(evaluated["classes"][1],
            Json::parse(R"({"name": "dög", "samples": 1, "precision": 1, "recall": 1, "f1": 1})"));
  fs::rename("pets/train/dög", "pets/train/dog");
  fs::rename("pets/val/dög", "pets/val/dog");
  EXPECT_THAT([] { evaluate(select_checkpoint("run"), Split::kEval, {}, builtin_components()); }, is_refused("dög"));

  fs::remove_all("pets/train");
  write("pets/val/cat/3.jpg", "");
  const Result predicted = stoker({"predict", "run", "pets/val/dog/18.png", "pets/val/cat", "--json"});
  EXPECT_EQ(predicted.status, 2);
  EXPECT_THAT(predicted.errors, HasSubstr("pets/val/cat/3.jpg is empty"));
  double loss = 0;
  for (const std::string& line : split(trim(predicted.output), '\n')) {
    const Json guess = Json::parse(line);
    EXPECT_EQ(guess["label"], guess["file"] == "pets/val/dog/18.png" ? "dög" : "cat");
    loss -= std::log(guess["probability"].get<double>()) / 4;
  }
  EXPECT_NEAR(loss, evaluated["loss"].get<double>(), 1e-5);

  // A set of small grey images has no transforms for a picture like this.
  run("grey", {"train.duration=1 step"});
  EXPECT_THAT(stoker({"predict", "grey", "pets/val/dog"}).output,
              ::testing::MatchesRegex("pets/val/dog/18.png\t.\t0.....\n"));
}

}  // namespace
}  // namespace stoker::test
