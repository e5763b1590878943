#include "stoker/data/images/transforms.h"

#include <set>

#include "stoker/data/images/image_records.h"
#include "stoker/data/loader.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

/// Applies a transform to a tensor [C, H, W].
at::Tensor apply(const Transform& transform, const at::Tensor& input, uint64_t seed = 0) {
  Image image;
  image.reshape(input.size(0), {input.size(1), input.size(2)});
  const auto view = [&] {
    return at::from_blob(image.values.data(), {image.size.height, image.size.width, image.channels}).permute({2, 0, 1});
  };
  view().copy_(input);
  const Size promised = transform.output_size(image.channels, image.size);
  transform.apply(image, Random(seed));
  EXPECT_EQ(image.size, promised);
  return view().clone();
}

TEST(Transforms, ResizeMatchesAten) {
  Dice dice(1);
  at::manual_seed(0);
  for (int trial = 0; trial < 60; ++trial) {
    const at::Tensor image = at::rand({dice.flip() ? 1 : 3, dice(2, 60), dice(2, 60)});
    const std::vector<int64_t> size{dice(2, 60), dice(2, 60)};
    EXPECT_LT(distance(apply(Resize(size), image),
                       at::_upsample_bilinear2d_aa(image.to(at::kDouble).unsqueeze(0), size, false)[0]),
              1e-6);
  }
  EXPECT_EQ(Resize({10}).output_size(3, {20, 35}), (Size{10, 17}));
}

TEST(Transforms, NormalizeGivesAtensBits) {
  on_each_instruction_set([] {
    const at::Tensor image = at::rand({3, 7, 11});
    const at::Tensor mean = at::tensor({0.1F, 0.2F, 0.3F}).view({3, 1, 1});
    EXPECT_TRUE(apply(Normalize({0.1, 0.2, 0.3}, {0.7}), image).equal((image - mean) / at::tensor({0.7F})));
    EXPECT_TRUE(apply(Normalize(), image.narrow(0, 0, 1)).equal((image.narrow(0, 0, 1) - 0.5) * 2));
  });
}

TEST(Transforms, CenterCropCutsOrPads) {
  const at::Tensor image = at::rand({3, 6, 7});
  EXPECT_TRUE(apply(CenterCrop({2, 3}), image).equal(image.narrow(1, 2, 2).narrow(2, 2, 3)));
  EXPECT_TRUE(apply(CenterCrop({9, 7}), image).equal(at::constant_pad_nd(image, {0, 0, 1, 2})));
}

TEST(Transforms, RandomCropReachesEveryPlaceOfThePaddedImage) {
  const at::Tensor image = at::rand({3, 5, 5});
  const at::Tensor places =
      at::constant_pad_nd(image, {1, 1, 1, 1}).unfold(1, 4, 1).unfold(2, 5, 1).permute({1, 2, 0, 3, 4});
  std::set<int64_t> seen;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const at::Tensor fits = (places == apply(RandomCrop({4, 5}, 1), image, seed)).flatten(2).all(2).flatten();
    ASSERT_TRUE(fits.any().item<bool>());
    seen.insert(fits.nonzero().item<int64_t>());
  }
  EXPECT_EQ(seen.size(), 4 * 3);
}

TEST(Transforms, RandomResizedCropKeepsToItsScaleAndRatio) {
  // Two channels hold each pixel's coordinates, so the result's corners tell where it was cut.
  const at::Tensor rows = at::arange(100, at::kFloat).view({100, 1}).expand({100, 100});
  RandomResizedCrop crop({100, 100});
  crop.scale = {0.2, 0.5};
  std::vector<double> areas;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const at::Tensor result = apply(crop, at::stack({rows, rows.t(), rows}), seed);
    const at::Tensor sides = result.amax({1, 2}) - result.amin({1, 2}) + 1;
    EXPECT_NEAR(std::log((sides[1] / sides[0]).item<double>()), 0, std::log(4.0 / 3) + 0.03);
    areas.push_back((sides[0] * sides[1]).item<double>() / 1e4);
  }
  EXPECT_NEAR(std::ranges::min(areas), 0.2, 0.02);
  EXPECT_NEAR(std::ranges::max(areas), 0.5, 0.02);
}

TEST(Transforms, FlipAndCutout) {
  const at::Tensor image = at::rand({3, 8, 9}) + 1;
  int flips = 0;
  std::set<int64_t> holes;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const at::Tensor flipped = apply(HorizontalFlip(0.25), image, seed);
    flips += flipped.equal(image.flip(2)) ? 1 : 0;
    EXPECT_TRUE(flipped.equal(image) || flipped.equal(image.flip(2)));
    const at::Tensor cut = apply(Cutout({3, 3}), image, seed);
    EXPECT_TRUE(cut.equal(image * (cut[0] != 0)));
    holes.insert((cut[0] == 0).sum().item<int64_t>());
  }
  EXPECT_NEAR(flips, 100, 30);
  EXPECT_THAT(holes, ElementsAre(4, 6, 9));  // In a corner, on an edge, inside.
}

TEST(Transforms, FlipsThatAlternateShowBothSidesInAnyTwoEpochs) {
  const std::string pixels{0, 100};
  const ImageRecords copies{1, {1, 2}, {"only"}, std::vector<ImageRecords::Record>(200, {0, pixels}), {{0, pixels}}};
  HorizontalFlip flip;
  flip.alternates = true;
  const auto images = make_image_source(copies, {}, {.train = {flip}})->for_training();
  const auto flipped_in = [&](int64_t epoch) {
    std::vector<Slot> slots = BatchPlan{200, 200, /*shuffle=*/true}.slots(epoch);
    std::ranges::sort(slots, {}, &Slot::index);
    return images->load(slots)["images"].flatten(1).select(1, 0) > 0;
  };
  EXPECT_NEAR(flipped_in(0).sum().item<double>(), 100, 25);
  for (int64_t epoch = 0; epoch < 3; ++epoch) EXPECT_TRUE(flipped_in(epoch).equal(~flipped_in(epoch + 1)));
}

TEST(Transforms, CropsDifferBySampleAndEpochAndARerunRepeatsThem) {
  std::string pixels;
  for (int64_t i = 0; i < int64_t{512} * 512; ++i) pixels += static_cast<char>(Random(0).below(i, 256));
  const ImageRecords copies{1, {512, 512}, {"only"}, std::vector<ImageRecords::Record>(16, {0, pixels}), {{0, pixels}}};
  const auto source = make_image_source(copies, {}, {.train = {RandomCrop({8, 8})}});
  const auto two_epochs = [&](int64_t workers, int64_t batch_size, uint64_t seed) {
    const BatchPlan plan{16, batch_size, /*shuffle=*/true, /*drop_last=*/false, seed};
    Loader loader(source->for_training(), plan, {.workers = workers}, {0, 32 / batch_size});
    Tensors batches(32 / batch_size);
    for (at::Tensor& batch : batches) batch = loader.next()["images"];
    return at::cat(batches);
  };
  const at::Tensor crops = two_epochs(4, 2, 1);
  EXPECT_EQ(std::get<0>(at::unique_dim(crops, 0)).size(0), 32);
  EXPECT_TRUE(two_epochs(4, 2, 1).equal(crops));
  EXPECT_TRUE(two_epochs(0, 8, 1).equal(crops));
  EXPECT_FALSE(two_epochs(4, 2, 2).equal(crops));
}

}  // namespace
}  // namespace stoker::test
