#include "stoker/data/images/transforms.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "stoker/data/images/resample.h"
#include "stoker/kernels/cpu/simd/pixels.h"

namespace stoker {
namespace {

/// Rounds halves to the nearest even number, as Python does.
int64_t round_to_even(double x) { return std::llrint(x); }

Box centred(Size box, Size image) {
  const auto offset = [](int64_t room) { return room < 0 ? room / 2 : round_to_even(static_cast<double>(room) / 2); };
  return {offset(image.height - box.height), offset(image.width - box.width), box};
}

Box placed_at_random(Size box, Size image, int64_t padding, Random random) {
  return {random.below(0, image.height + 2 * padding - box.height + 1) - padding,
          random.below(1, image.width + 2 * padding - box.width + 1) - padding, box};
}

void expect_range(const std::string& key, const std::vector<double>& range) {
  if (range.size() != 2 || range[0] > range[1]) throw OptionError(key, "must be [low, high]; got {}", range);
}

void expect_one_for_each_channel(const std::string& key, const std::vector<double>& values, int64_t channels) {
  if (values.size() != 1 && std::ssize(values) != channels) {
    throw OptionError(key, "must have one value, or one for each of the {} channels; got {}{}", channels, values,
                      channels == 1 ? ". Weights that were trained on colour images need a data set in colour" : "");
  }
}

}  // namespace

void Resize::describe(Fields& fields) {
  fields
      .add("size", size,
           "The size of the result in pixels: its short side, which keeps the aspect ratio, or [height, width]")
      .required()
      .at_least(1)
      .at_most(kMaxImageSide);
  fields.add("interpolation", interpolation, "The interpolation filter used for resizing");
}

void Resize::complete() const {
  if (size.empty() || size.size() > 2)
    throw OptionError("size", "must be the short side or [height, width]; got {}", size);
}

Size Resize::output_size(int64_t /*channels*/, Size input) const {
  if (size.size() == 2) return {size[0], size[1]};
  const int64_t short_side = std::min(input.height, input.width);
  return {input.height * size[0] / short_side, input.width * size[0] / short_side};
}

void Resize::apply(Image& image, Random /*random*/) const {
  resize(image, output_size(image.channels, image.size), interpolation);
}

std::optional<View> Resize::as_view(Size input, Random /*random*/) const {
  return View::of({.size = input}, output_size(0, input), interpolation);
}

void CenterCrop::describe(Fields& fields) { fields.add("size", size, "The size of the crop in pixels").required(); }

void CenterCrop::apply(Image& image, Random /*random*/) const {
  if (image.size != size) crop(image, centred(size, image.size));
}

void RandomCrop::describe(Fields& fields) {
  fields.add("size", size, "The size of the crop in pixels").required();
  fields.add("padding", padding, "Pad every side with this many pixels of zeros before cropping; 0 turns this off")
      .at_least(0)
      .at_most(kMaxImageSide);
}

Size RandomCrop::output_size(int64_t /*channels*/, Size input) const {
  if (size.height > input.height + 2 * padding || size.width > input.width + 2 * padding) {
    throw OptionError("size", "must fit the {} image with its padding of {}; got {}. Add padding, or resize first",
                      input.str(), padding, size.str());
  }
  return size;
}

void RandomCrop::apply(Image& image, Random random) const {
  crop(image, placed_at_random(size, image.size, padding, random));
}

void RandomResizedCrop::describe(Fields& fields) {
  fields.add("size", size, "The size in pixels that the crop is resized to").required();
  fields.add("scale", scale, "The range [low, high] of the crop's area, as a fraction of the image's area")
      .above(0)
      .at_most(1);
  fields.add("ratio", ratio, "The range [low, high] of the crop's aspect ratio, width / height")
      .at_least(1e-3)
      .at_most(1e3);
  fields.add("interpolation", interpolation, "The interpolation filter used for resizing");
}

void RandomResizedCrop::complete() const {
  expect_range("scale", scale);
  expect_range("ratio", ratio);
}

Box RandomResizedCrop::choose_box(Size input, Random random) const {
  constexpr int64_t kAttempts = 10;
  const auto height = static_cast<double>(input.height);
  const auto width = static_cast<double>(input.width);
  for (int64_t attempt = 0; attempt < kAttempts; ++attempt) {
    const Random draws = random.fork(attempt);
    const double area = height * width * draws.uniform(0, scale[0], scale[1]);
    const double aspect = std::exp(draws.uniform(1, std::log(ratio[0]), std::log(ratio[1])));
    const Size tried{round_to_even(std::sqrt(area / aspect)), round_to_even(std::sqrt(area * aspect))};
    if (tried.area() > 0 && tried.height <= input.height && tried.width <= input.width)
      return placed_at_random(tried, input, 0, random);
  }
  // Fall back to a centre crop with the nearest allowed aspect ratio.
  return centred({std::max<int64_t>(1, round_to_even(std::min(height, width / ratio[0]))),
                  std::max<int64_t>(1, round_to_even(std::min(width, height * ratio[1])))},
                 input);
}

void RandomResizedCrop::apply(Image& image, Random random) const {
  crop(image, choose_box(image.size, random));
  resize(image, size, interpolation);
}

std::optional<View> RandomResizedCrop::as_view(Size input, Random random) const {
  return View::of(choose_box(input, random), size, interpolation);
}

TransformList RandomResizedCrop::for_evaluation() const {
  return {Resize({std::max(size.height, size.width)}, interpolation), CenterCrop(size)};
}

void HorizontalFlip::describe(Fields& fields) {
  fields.add("probability", probability, "The probability that an image is mirrored; 0 turns this off")
      .at_least(0)
      .at_most(1);
  fields.add("alternates", alternates,
             "Mirror each image in every second epoch, so that any two epochs in a row show both of its sides");
}

void HorizontalFlip::complete() const {
  if (alternates && probability != 0.5)
    throw OptionError("probability", "must be 0.5 for flips that alternate; got {}. Leave it out", probability);
}

void HorizontalFlip::apply_to_sample(Image& image, const Slot& slot) const {
  if (!alternates) {
    apply(image, slot.random);
  } else if ((Random(0).below(slot.index, 2) + slot.pass) % 2 == 1) {
    flip_horizontally(image);
  }
}

void HorizontalFlip::apply(Image& image, Random random) const {
  if (random.uniform(0) < probability) flip_horizontally(image);
}

void Normalize::describe(Fields& fields) {
  fields.add("mean", mean, "The mean to subtract: one value, or one for each channel");
  fields.add("std", deviation, "The standard deviation to divide by: one value, or one for each channel").above(0);
}

Size Normalize::output_size(int64_t channels, Size input) const {
  if (channels != 1 && channels != 3) throw OptionError("", "works on 1 or 3 channels; the images have {}", channels);
  expect_one_for_each_channel("mean", mean, channels);
  expect_one_for_each_channel("std", deviation, channels);
  return input;
}

void Normalize::apply(Image& image, Random /*random*/) const {
  const auto for_three_channels = [](const std::vector<double>& values) {
    const auto at = [&](size_t c) { return static_cast<float>(values[c % values.size()]); };
    return std::array{at(0), at(1), at(2)};
  };
  kernels::simd::pixel_kernels().standardize(image.values.data(), image.size.area(), image.channels,
                                             for_three_channels(mean).data(), for_three_channels(deviation).data());
}

void Cutout::describe(Fields& fields) {
  fields.add("size", size, "The size of the box in pixels");
  fields.add("probability", probability, "The probability that a box is cut out of an image; 0 turns this off")
      .at_least(0)
      .at_most(1);
}

void Cutout::apply(Image& image, Random random) const {
  if (random.uniform(2) >= probability) return;
  erase(image, Box::around_random_pixel(size, image.size, random));
}

}  // namespace stoker
