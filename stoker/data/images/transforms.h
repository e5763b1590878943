#pragma once

#include <vector>

#include "stoker/data/images/transform.h"

/// The built-in transforms. They follow torchvision's, but draw their own random numbers.
namespace stoker {

struct Resize : SimpleTransform<Resize> {
  static constexpr auto kName = "resize";
  static constexpr auto kHelp = "Resizes the image, with antialiasing";

  std::vector<int64_t> size;
  Interpolation interpolation;

  explicit Resize(std::vector<int64_t> sides = {}, Interpolation filter = Interpolation::kBilinear)
      : size(std::move(sides)), interpolation(filter) {}
  void describe(Fields& fields);
  void complete() const;
  Size output_size(int64_t channels, Size input) const override;
  void apply(Image& image, Random random) const override;
  std::optional<View> as_view(Size input, Random random) const override;
  TransformList for_evaluation() const override { return {*this}; }
};

struct CenterCrop : SimpleTransform<CenterCrop> {
  static constexpr auto kName = "center_crop";
  static constexpr auto kHelp = "Crops the centre of the image, and pads with zeros if the image is too small";

  Size size;

  explicit CenterCrop(Size crop = {}) : size(crop) {}
  void describe(Fields& fields);
  Size output_size(int64_t /*channels*/, Size /*input*/) const override { return size; }
  void apply(Image& image, Random random) const override;
  TransformList for_evaluation() const override { return {*this}; }
};

struct RandomCrop : SimpleTransform<RandomCrop> {
  static constexpr auto kName = "random_crop";
  static constexpr auto kHelp = "Crops the image at a random position";

  Size size;
  int64_t padding;

  explicit RandomCrop(Size crop = {}, int64_t border = 0) : size(crop), padding(border) {}
  void describe(Fields& fields);
  Size output_size(int64_t channels, Size input) const override;
  void apply(Image& image, Random random) const override;
  TransformList for_evaluation() const override { return {CenterCrop(size)}; }
};

struct RandomResizedCrop : SimpleTransform<RandomResizedCrop> {
  static constexpr auto kName = "random_resized_crop";
  static constexpr auto kHelp = "Crops a region of random area and aspect ratio, and resizes it";

  Size size;
  std::vector<double> scale{0.08, 1};
  std::vector<double> ratio{3.0 / 4, 4.0 / 3};
  Interpolation interpolation = Interpolation::kBilinear;

  explicit RandomResizedCrop(Size result = {}) : size(result) {}
  void describe(Fields& fields);
  void complete() const;
  Size output_size(int64_t /*channels*/, Size /*input*/) const override { return size; }
  void apply(Image& image, Random random) const override;
  std::optional<View> as_view(Size input, Random random) const override;
  TransformList for_evaluation() const override;

 private:
  Box choose_box(Size input, Random random) const;
};

struct HorizontalFlip : SimpleTransform<HorizontalFlip> {
  static constexpr auto kName = "horizontal_flip";
  static constexpr auto kHelp = "Mirrors the image from left to right at random";

  double probability;
  bool alternates = false;

  explicit HorizontalFlip(double chance = 0.5) : probability(chance) {}
  void describe(Fields& fields);
  void complete() const;
  void apply(Image& image, Random random) const override;
  void apply_to_sample(Image& image, const Slot& slot) const override;
};

struct Normalize : SimpleTransform<Normalize> {
  static constexpr auto kName = "normalize";
  static constexpr auto kHelp = "Replaces each value with (value - mean) / std";

  std::vector<double> mean;
  std::vector<double> deviation;

  explicit Normalize(std::vector<double> means = {0.5}, std::vector<double> deviations = {0.5})
      : mean(std::move(means)), deviation(std::move(deviations)) {}
  void describe(Fields& fields);
  Size output_size(int64_t channels, Size input) const override;
  void apply(Image& image, Random random) const override;
  TransformList for_evaluation() const override { return {*this}; }
  bool keeps_plain_pixels() const override { return false; }
};

struct Cutout : SimpleTransform<Cutout> {
  static constexpr auto kName = "cutout";
  static constexpr auto kHelp = "Sets a box around a random pixel to zero; put it after normalize";

  Size size;
  double probability = 1;

  explicit Cutout(Size box = {8, 8}) : size(box) {}
  void describe(Fields& fields);
  void apply(Image& image, Random random) const override;
};

}  // namespace stoker
