#include "stoker/formats/images/image_file.h"

#include "stoker/base/random.h"
#include "tests/support/checks.h"
#include "tests/support/pictures.h"

namespace stoker::test {
namespace {

at::Tensor decoded(const std::string& bytes, double shrink = 1) {
  Picture picture = ImageFile(bytes, "a.jpg").decode(shrink);
  return at::from_blob(picture.rgb.data(), {picture.height, picture.width, 3}, at::kByte).clone();
}

TEST(ImageFile, OnePictureInEveryFormatAndColourType) {
  const at::Tensor rgb = gradient_picture(37, 50);
  const at::Tensor grey = rgb.narrow(2, 2, 1);
  const at::Tensor opaque = at::full_like(grey, 255);
  for (const std::string& file : {png(rgb), png(at::cat({rgb, opaque}, 2)), webp(rgb), bmp(rgb), tiff(rgb)})
    EXPECT_TRUE(decoded(file).equal(rgb));
  for (const std::string& file : {png(grey), png(at::cat({grey, opaque}, 2)), tiff(grey)})
    EXPECT_TRUE(decoded(file).equal(grey.expand_as(rgb)));
  EXPECT_LT(distance(decoded(jpeg(rgb)), rgb), 0.01);
  EXPECT_LT(distance(decoded(jpeg(grey)), grey.expand_as(rgb)), 0.01);
  EXPECT_LT(distance(decoded(jpeg(at::cat({rgb, at::full_like(grey, 204)}, 2))), 0.8 * rgb), 0.01);
}

TEST(ImageFile, TransparencyIsBlendedWithTheBackground) {
  const at::Tensor rgb = gradient_picture(9, 14);
  const at::Tensor alpha = rgb.narrow(2, 0, 1).flip(0);
  const std::string file = png(at::cat({rgb, alpha}, 2));
  Picture picture = ImageFile(file, "", Colour{{255, 0, 64}}).decode();
  const at::Tensor expected = at::lerp(at::tensor({255.0F, 0.0F, 64.0F}), rgb.to(at::kFloat), alpha / 255.0);
  EXPECT_LE((at::from_blob(picture.rgb.data(), {9, 14, 3}, at::kByte) - expected).abs().max().item<double>(), 0.5);
}

TEST(ImageFile, KeepsSixteenBits) {
  // A sensor's low counts, all of which would become 0 in 8 bits.
  const at::Tensor counts = gradient_picture(9, 14).to(at::kInt);
  for (const at::Tensor& pixels : {counts, counts.narrow(2, 0, 1)}) {
    for (const std::string& file : {png(pixels.to(at::kUInt16)), tiff(pixels.to(at::kUInt16))}) {
      Picture picture = ImageFile(file, "").decode();
      ASSERT_EQ(picture.rgb16.size(), counts.numel());
      EXPECT_TRUE(
          at::from_blob(picture.rgb16.data(), {9, 14, 3}, at::kUInt16).to(at::kInt).equal(pixels.expand_as(counts)));
    }
  }
}

TEST(ImageFile, ComesUpright) {
  const at::Tensor stored = decoded(jpeg(gradient_picture(10, 17)));
  const at::Tensor across = stored.transpose(0, 1);
  int orientation = 0;
  for (const at::Tensor& upright : {stored, stored.flip(1), stored.flip({0, 1}), stored.flip(0), across, across.flip(1),
                                    across.flip({0, 1}), across.flip(0), stored}) {
    const std::string file = jpeg(gradient_picture(10, 17), ++orientation);
    EXPECT_TRUE(decoded(file).equal(upright)) << orientation;
    EXPECT_EQ(ImageFile(file, "").height(), upright.size(0));
  }
}

TEST(ImageFile, AJpegShrinksNoMoreThanAllowed) {
  const std::string file = jpeg(gradient_picture(160, 250));
  EXPECT_THAT(decoded(file, 7.9).sizes(), ElementsAre(40, 63, 3));
  EXPECT_THAT(decoded(file, 100).sizes(), ElementsAre(20, 32, 3));
}

TEST(ImageFile, DamageIsAnErrorThatNamesTheFile) {
  const at::Tensor rgb = gradient_picture(30, 30);
  EXPECT_THAT([] { decoded(""); }, is_refused("a.jpg is empty"));
  EXPECT_THAT([] { decoded("<html>"); }, is_refused("a.jpg is no JPEG"));
  EXPECT_THAT([&] { decoded(png(rgb).replace(17, 5, "\x7f\x7f\x7f\x7f\x7f")); },
              is_refused("a.jpg claims", "250,000,000"));
  for (const std::string& file : {jpeg(rgb), png(rgb), webp(rgb), bmp(rgb), tiff(rgb)}) {
    EXPECT_THAT([&] { decoded(file.substr(0, file.size() / 2)); }, is_refused("a.jpg cannot be read"));
    for (int64_t trial = 0; trial < 200; ++trial) {
      std::string broken = file;
      broken[static_cast<size_t>(Random(1).below(trial, std::min<int64_t>(300, std::ssize(file))))] ^= 0x15;
      try {
        EXPECT_GT(decoded(broken).numel(), 0);
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), HasSubstr("a.jpg"));
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
