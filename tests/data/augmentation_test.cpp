#include "stoker/data/images/adjustments.h"
#include "stoker/data/images/rand_augment.h"
#include "stoker/data/images/resample.h"
#include "stoker/kernels/ops.h"
#include "stoker/recipe/initial_weights.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

using Augmentation = WithRecipes;

Image image_of(const at::Tensor& pixels) {
  const auto* values = pixels.data_ptr<float>();
  return {pixels.size(2), {pixels.size(0), pixels.size(1)}, {values, values + pixels.numel()}};
}

at::Tensor pixels_of(const Image& image) {
  return at::tensor(image.values).view({image.size.height, image.size.width, image.channels});
}

TEST_F(Augmentation, BetaHasItsMeanAndVariance) {
  for (const double alpha : {0.05, 0.2, 1.0, 8.0}) {
    const at::Tensor draws = at::empty({40'000}, at::kDouble);
    for (int64_t i = 0; i < draws.numel(); ++i) draws.data_ptr<double>()[i] = Random(1).symmetric_beta(i, alpha);
    EXPECT_NEAR(draws.mean().item<double>(), 0.5, 0.01);
    EXPECT_NEAR(draws.var().item<double>() * 4 * (2 * alpha + 1), 1, 0.03);
  }
}

TEST_F(Augmentation, BicubicResizeIsAtens) {
  at::manual_seed(0);
  const at::Tensor pixels = at::rand({23, 31, 3});
  for (const Size size : {Size{7, 9}, Size{40, 33}, Size{1, 50}}) {
    Image image = image_of(pixels);
    resize(image, size, Interpolation::kBicubic);
    const at::Tensor expected = at::_upsample_bicubic2d_aa(pixels.permute({2, 0, 1}).unsqueeze(0).to(at::kDouble),
                                                           {size.height, size.width}, false);
    EXPECT_LT(distance(pixels_of(image), expected[0].permute({1, 2, 0})), 1e-6);
  }
}

TEST_F(Augmentation, EachOperationChangesPixelsWithinTheirRange) {
  at::manual_seed(0);
  for (const std::string& name : RandAugment().operations) {
    RandAugment augment;
    augment.operations = {name};
    augment.magnitude = 25;
    for (const auto& shape : std::vector<std::vector<int64_t>>{{30, 41, 3}, {20, 17, 1}, {1, 1, 3}}) {
      const at::Tensor before = at::rand(shape) * 0.6 + 0.2;
      Image image = image_of(before);
      augment.apply(image, Random(2));
      const at::Tensor after = pixels_of(image);
      EXPECT_TRUE(at::equal(after, after.clamp(0, 1))) << name;
      if (shape[0] == 30) EXPECT_EQ(at::equal(after, before), name == "identity") << name;
    }
  }
  EXPECT_THAT([] { build_data(recipe({"data.transforms.train=[normalize, rand_augment]"})); },
              is_refused("data.transforms.train.1", "before normalize"));
}

/// Each class is one flat grey here, so the mean pixel tells how much of each an image has.
TEST_F(Augmentation, LabelsAreMixedAsThePixelsAre) {
  std::string images = mnist_files(50, 20).at("train-images-idx3-ubyte");
  const std::string labels = mnist_files(50, 20).at("train-labels-idx1-ubyte").substr(8);
  for (size_t i = 0; i < labels.size(); ++i) images.replace(16 + 256 * i, 256, 256, static_cast<char>(10 * labels[i]));
  write("data/train-images-idx3-ubyte", images);
  for (const std::string steps : {"[mixup]", "[cutmix]", "[{type: mixup, alpha: 2}, horizontal_flip, cutmix]"}) {
    const auto set = build_data(recipe({"data.transforms.train=" + steps}))->for_training();
    const Batch batch = set->load(BatchPlan{50, 50}.slots(0));
    const at::Tensor& shares = batch["labels"];
    EXPECT_LT(distance(shares.sum(1), at::ones({50})), 1e-6);
    EXPECT_LT(distance(batch["images"].mean({1, 2, 3}), shares.mv(at::arange(10) * 10 / 255.0)), 1e-5) << steps;
    EXPECT_GT((shares.amax(1) < 1).sum().item<int>(), 25);
  }
}

TEST_F(Augmentation, WeightedAndSoftLossesAreAtens) {
  at::manual_seed(0);
  const at::Tensor logits = at::randn({9, 4}, at::kDouble);
  const at::Tensor weights = at::rand({4}, at::kDouble);
  const at::Tensor soft = at::randn_like(logits).softmax(1);
  const at::Tensor hard = at::randint(4, {9}, at::kLong).index_fill(0, at::tensor({2L}), kernels::kNoLabel);
  for (const at::Tensor& labels : {soft, hard}) {
    EXPECT_LT(distance(kernels::weighted_cross_entropy(logits, labels, 0.1, weights),
                       at::cross_entropy_loss(logits, labels, weights, at::Reduction::Sum, kernels::kNoLabel, 0.1)),
              1e-12);
  }
}

TEST_F(Augmentation, MixingAndClassWeightsGiveOneResultOnAnyLayout) {
  const Words settings{"data.transforms.train=[rand_augment, mixup, normalize, {type: cutmix, probability: 0.5}]",
                       "task.class_weights=balanced", "model.norm=group", "checkpoint={every: 1 step, keep: all}",
                       "train.duration=4 steps"};
  run("one", settings, "0 steps");
  run("one", settings);
  launch("two", settings + Words{"parallel.data=2", "train.micro_batch_size=3"});
  expect_same_training("two", "one", 4, 1e-4);
}

}  // namespace
}  // namespace stoker::test
