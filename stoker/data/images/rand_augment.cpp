#include "stoker/data/images/rand_augment.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "stoker/base/text.h"
#include "stoker/data/images/adjustments.h"

namespace stoker {
namespace {

constexpr double kFullMagnitude = 30;

double translation_pixels(int64_t side, double strength) {
  return std::trunc(150.0 / 331 * static_cast<double>(side) * strength);
}

void rotate_image(Image& image, double radians) {
  const double x = static_cast<double>(image.size.width) / 2;
  const double y = static_cast<double>(image.size.height) / 2;
  const double cos = std::cos(radians);
  const double sin = std::sin(radians);
  warp(image, {{cos, -sin, x - cos * x + sin * y}, {sin, cos, y - sin * x - cos * y}});
}

/// Returns the operations by name. Each takes a strength `s` from -1 to 1.
const std::map<std::string, void (*)(Image&, double)>& all_operations() {
  static const std::map<std::string, void (*)(Image&, double)> kOperations{
      {"identity", [](Image& /*image*/, double /*s*/) {}},
      {"shear_x", [](Image& image, double s) { warp(image, {.x = {1, 0.3 * s, 0}}); }},
      {"shear_y", [](Image& image, double s) { warp(image, {.y = {0.3 * s, 1, 0}}); }},
      {"translate_x",
       [](Image& image, double s) { warp(image, {.x = {1, 0, translation_pixels(image.size.width, s)}}); }},
      {"translate_y",
       [](Image& image, double s) { warp(image, {.y = {0, 1, translation_pixels(image.size.height, s)}}); }},
      {"rotate", [](Image& image, double s) { rotate_image(image, s * std::numbers::pi / 6); }},
      {"brightness", [](Image& image, double s) { adjust_brightness(image, 1 + 0.9 * s); }},
      {"color", [](Image& image, double s) { adjust_saturation(image, 1 + 0.9 * s); }},
      {"contrast", [](Image& image, double s) { adjust_contrast(image, 1 + 0.9 * s); }},
      {"sharpness", [](Image& image, double s) { adjust_sharpness(image, 1 + 0.9 * s); }},
      {"posterize",
       [](Image& image, double s) { posterize(image, 8 - static_cast<int>(std::lrint(4 * std::abs(s)))); }},
      {"solarize", [](Image& image, double s) { solarize(image, 1 - std::abs(s)); }},
      {"autocontrast", [](Image& image, double /*s*/) { autocontrast(image); }},
      {"equalize", [](Image& image, double /*s*/) { equalize(image); }},
  };
  return kOperations;
}

}  // namespace

RandAugment::RandAugment() {
  for (const auto& [name, operation] : all_operations()) operations.push_back(name);
}

void RandAugment::describe(Fields& fields) {
  fields.add("count", count, "The number of operations applied to each image; 0 turns this off")
      .at_least(0)
      .at_most(100);
  fields.add("magnitude", magnitude, "The strength of the operations, from 0 to 30")
      .at_least(0)
      .at_most(kFullMagnitude);
  fields.add("operations", operations, "The operations to choose from at random");
}

void RandAugment::complete() const {
  if (operations.empty()) throw OptionError("operations", "must name at least one");
  for (const std::string& name : operations) {
    if (!all_operations().contains(name))
      throw OptionError("operations", "cannot have {}; {}", name, suggest(name, RandAugment().operations));
  }
}

Size RandAugment::output_size(int64_t channels, Size input) const {
  if (channels != 1 && channels != 3) throw OptionError("", "works on 1 or 3 channels; the images have {}", channels);
  return input;
}

void RandAugment::apply(Image& image, Random random) const {
  for (int64_t i = 0; i < count; ++i) {
    const std::string& name = operations[static_cast<size_t>(random.below(2 * i, std::ssize(operations)))];
    all_operations().at(name)(image, (random.uniform(2 * i + 1) < 0.5 ? -magnitude : magnitude) / kFullMagnitude);
  }
}

}  // namespace stoker
