#include "stoker/data/batch_plan.h"
#include "stoker/data/images/image.h"
#include "tests/support/pictures.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

class ImageFolder : public WithRecipes {
 protected:
  /// 20 cats and 10 dogs, in several sizes and formats.
  static void write_classes(const fs::path& root) {
    for (int i = 0; i < 30; ++i) {
      const at::Tensor pixels = gradient_picture(40 + i, 80 - i);
      write(root / (i < 20 ? "cat" : "dog/puppy") / fmt::format("{}.JPG", i), i % 2 == 0 ? jpeg(pixels) : png(pixels));
    }
  }

  static Words on_pets(const Words& overrides = {}) {
    return Words{
               "data={type: image_folder, root: pets, transforms: {train: [{type: random_resized_crop, size: 16}]}}"} +
           overrides;
  }
  static std::unique_ptr<DataSource> source(const Words& overrides = {}) {
    return recipe(on_pets(overrides)).data.build({});
  }
  static Batch all_of(const Dataset& set) { return set.load(BatchPlan{set.size(), set.size()}.slots(0)); }
  static std::vector<int64_t> sizes(const Words& overrides = {}) {
    const auto data = source(overrides);
    return {data->for_training()->size(), data->for_evaluation(Split::kEval)->size()};
  }
};

TEST_F(ImageFolder, WithoutSplitsATenthOfEachClassIsHeldOut) {
  write_classes("pets");
  const std::string fingerprint = source()->fingerprint();
  write_all("pets",
            {{"cat/._1.jpg", "x"}, {"cat/Thumbs.db", "x"}, {".git/a/b.png", "x"}, {"notes/a.txt", "x"}, {"a.csv", ""}});
  fs::create_directory_symlink("..", "pets/dog/puppy/loop");
  EXPECT_EQ(source()->fingerprint(), fingerprint);
  EXPECT_THAT(ImageSchema::from(source()->schema()).classes, ElementsAre("cat", "dog"));
  EXPECT_THAT(sizes(), ElementsAre(27, 3));
  EXPECT_EQ(all_of(*source()->for_evaluation(Split::kEval))["labels"].sum().item<int>(), 1);
  EXPECT_EQ(all_of(*source({"data.limit.train=9"})->for_training())["labels"].sum().item<int>(), 3);

  write("pets/train/no extension", webp(gradient_picture(5, 5)));
  EXPECT_THAT(ImageSchema::from(source()->schema()).classes, ElementsAre("cat", "dog", "train"));
}

TEST_F(ImageFolder, FindsItsSplits) {
  write_classes("pets/train");
  write("pets/Valid/dog/1.bmp", bmp(gradient_picture(9, 9)));
  write("pets/test/unlabelled.png", png(gradient_picture(9, 9)));
  EXPECT_THAT(sizes(), ElementsAre(30, 1));
  EXPECT_THAT(sizes({"data.holdout=0.2"}), ElementsAre(24, 6));
  EXPECT_THAT([] { source()->for_evaluation(Split::kTest); }, is_refused("pets/test", "no folders"));
  write_classes("pets/test");
  EXPECT_EQ(source()->for_evaluation(Split::kTest)->size(), 30);
  fs::rename("pets/Valid/dog", "pets/Valid/dogs");
  EXPECT_THAT([] { source(); }, is_refused("Valid/dogs", "did you mean dog"));
  EXPECT_THAT([] { source({"data.root=pets/train/cat"}); }, is_refused("give each class one"));
}

TEST_F(ImageFolder, SplitsAreNeverTakenForClasses) {
  for (const auto& [train, other] :
       {std::pair{"training_set", "test_set"}, {"Train Images", "dev"}, {"seg_train", "seg_test"}}) {
    fs::remove_all("pets");
    for (const char* split : {train, other}) write_classes(fs::path("pets") / split);
    EXPECT_THAT(ImageSchema::from(source()->schema()).classes, ElementsAre("cat", "dog")) << train;
  }
  fs::rename("pets/seg_train", "pets/2024");
  fs::rename("pets/seg_test", "pets/2025");
  EXPECT_THAT([] { source(); }, is_refused("cat", "dog", "data.classes"));
  EXPECT_THAT(sizes({"data.classes=[2024, 2025]"}), ElementsAre(54, 6));
}

TEST_F(ImageFolder, ATestFolderOrACopyAmongTheClassesIsNoClass) {
  write_classes("pets");
  write("pets/test/1.png", png(gradient_picture(9, 9)));
  EXPECT_THAT(ImageSchema::from(source()->schema()).classes, ElementsAre("cat", "dog"));
  write_classes("pets/pets");
  EXPECT_THAT([] { source(); }, is_refused("pets/pets holds the folders cat, dog"));
}

TEST_F(ImageFolder, NoClassVanishes) {
  write_classes("pets");
  write("pets/fish/1.tif", tiff(gradient_picture(9, 9)));
  EXPECT_THAT(source()->schema()["class_counts"], Json({18, 9, 1}));
  write("pets/newt/1.heic", "unknown");
  EXPECT_THAT([] { source(); }, is_refused("newt", "heic"));
  fs::remove_all("pets/newt");
  fs::create_directory_symlink("/not/mounted", "pets/newt");
  EXPECT_THAT([] { source(); }, is_refused("newt", "/not/mounted"));
}

TEST_F(ImageFolder, ScaledDecodingAndTheCacheStayCloseToAtensResize) {
  const at::Tensor pixels = gradient_picture(300, 420);
  for (const char* name : {"train/a/1.jpg", "train/b/1.png", "val/a/1.jpg"})
    write(fs::path("pets") / name, std::string(name).ends_with("png") ? png(pixels) : jpeg(pixels));
  const at::Tensor expected =
      at::_upsample_bilinear2d_aa(pixels.permute({2, 0, 1}).unsqueeze(0) / 255.0, {20, 28}, false)[0];
  for (const std::string cache : {"none", "64"}) {
    const Batch batch = all_of(
        *source({"data.transforms.train=[{type: resize, size: [20, 28]}]", "data.cache=" + cache})->for_training());
    const auto lossless = batch["labels"].argmax().item<int64_t>();
    EXPECT_LT(distance(batch["images"][lossless], expected), cache == "none" ? 1e-6 : 0.01);
    EXPECT_LT(distance(batch["images"][1 - lossless], expected), 0.02);
  }
}

TEST_F(ImageFolder, TransformsMustGiveOneSize) {
  write_classes("pets");
  EXPECT_THAT([] { source({"data.transforms.train=[]"}); },
              is_refused("data.transforms.train must give all images one size"));
  write("pets/cat/10x.png", png(gradient_picture(4, 4)));
  EXPECT_THAT([] { run("run", on_pets({"data.transforms.train.0={type: random_crop, size: 16}"})); },
              is_refused("4×4", "must fit"));
}

TEST_F(ImageFolder, ACooldownLeavesADamagedFileForTheRunToReport) {
  write_classes("pets/train");
  fs::copy("pets/train", "pets/val", fs::copy_options::recursive);
  const fs::path file = "pets/train/dog/puppy/25.JPG";
  const std::string whole = read(file);
  write(file, whole.substr(0, whole.size() / 2));
  const Words command =
      Words{"train", "images.yaml", "--out", "run", "loader.shuffle=false", "train.batch_size=15"} + on_pets();
  const Result paused = stoker(command + Words{"--stop-at", "1 step", "--cooldown"});
  EXPECT_EQ(paused.status, 0);
  EXPECT_THAT(paused.errors, HasSubstr("there is no cooldown"));
  EXPECT_THAT(stoker(command).errors, mentions("25.JPG", "Replace the file"));
  write(file, whole);
  EXPECT_EQ(stoker(command).status, 0);
}

TEST_F(ImageFolder, ADamagedFileIsNamedOrCounted) {
  write_classes("pets/train");
  fs::copy("pets/train", "pets/val", fs::copy_options::recursive);
  write("pets/train/cat/4.JPG", read("pets/train/cat/4.JPG").substr(0, 700));
  const Words command = Words{"train", "images.yaml", "--out", "run", "parallel.data=2"} + on_pets();
  const Result refused = stoker(command);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.errors, mentions("cat/4.JPG", "cut short", "skip_unreadable"));

  write("pets/train/dog/empty.png", "");
  const Result skipping = stoker(command + Words{"--fresh", "data.skip_unreadable=true"});
  ASSERT_EQ(skipping.status, 0) << skipping.errors;
  EXPECT_THAT(column("run", "skipped_samples", {{"scope", "epoch"}}), ::testing::Each(2));
}

}  // namespace
}  // namespace stoker::test
