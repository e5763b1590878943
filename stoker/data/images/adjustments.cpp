#include "stoker/data/images/adjustments.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace stoker {
namespace {

/// Multiplies each value's distance from `base(index)` by `factor`.
template <class Base>
void extrapolate(Image& image, double factor, const Base& base) {
  for (size_t i = 0; i < image.values.size(); ++i)
    image.values[i] = std::clamp(base(i) + static_cast<float>(factor) * (image.values[i] - base(i)), 0.0F, 1.0F);
}

template <class Body>
void for_each_value(Image& image, int64_t channel, const Body& body) {
  for (int64_t i = 0; i < image.size.area(); ++i) body(image.pixel(0, i)[channel]);
}

std::vector<float> greys_of(const Image& image) {
  if (image.channels == 1) return image.values;
  std::vector<float> greys(static_cast<size_t>(image.size.area()));
  for (const float* rgb = image.values.data(); float& grey : greys) {
    grey = 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2];
    rgb += 3;
  }
  return greys;
}

}  // namespace

void adjust_brightness(Image& image, double factor) {
  extrapolate(image, factor, [](size_t /*place*/) { return 0.0F; });
}

void adjust_saturation(Image& image, double factor) {
  if (image.channels == 1) return;
  extrapolate(image, factor, [greys = greys_of(image)](size_t place) { return greys[place / 3]; });
}

void adjust_contrast(Image& image, double factor) {
  const std::vector<float> greys = greys_of(image);
  const double mean = std::accumulate(greys.begin(), greys.end(), 0.0) / static_cast<double>(greys.size());
  extrapolate(image, factor, [&](size_t /*place*/) { return static_cast<float>(mean); });
}

void adjust_sharpness(Image& image, double factor) {
  const int64_t right = image.channels;
  const int64_t down = image.size.width * image.channels;
  Image blurred = image;  // The border is not blurred.
  for (int64_t row = 1; row + 1 < image.size.height; ++row) {
    for (int64_t i = right; i + right < down; ++i) {
      const float* centre = image.pixel(row, 0) + i;
      const auto line = [&](const float* middle) { return middle[-right] + *middle + middle[right]; };
      blurred.pixel(row, 0)[i] = (line(centre - down) + line(centre) + line(centre + down) + 4 * *centre) / 13;
    }
  }
  extrapolate(image, factor, [&](size_t place) { return blurred.values[place]; });
}

void posterize(Image& image, int bits) {
  for (float& value : image.values) value = static_cast<float>(to_byte(value) & (0xff00 >> bits)) / 255;
}

void solarize(Image& image, double threshold) {
  for (float& value : image.values) value = value >= threshold ? 1 - value : value;
}

void autocontrast(Image& image) {
  for (int64_t channel = 0; channel < image.channels; ++channel) {
    float low = 1;
    float high = 0;
    for_each_value(image, channel, [&](float value) {
      low = std::min(low, value);
      high = std::max(high, value);
    });
    if (low < high) for_each_value(image, channel, [&](float& value) { value = (value - low) / (high - low); });
  }
}

void equalize(Image& image) {
  for (int64_t channel = 0; channel < image.channels; ++channel) {
    std::array<int64_t, 256> counts{};
    uint8_t brightest = 0;
    for_each_value(image, channel, [&](float value) {
      ++counts[to_byte(value)];
      brightest = std::max(brightest, to_byte(value));
    });
    const int64_t step = (image.size.area() - counts[brightest]) / 255;
    if (step == 0) continue;
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), step / 2);
    for_each_value(image, channel, [&](float& value) {
      const int64_t level = std::min<int64_t>(255, counts[to_byte(value)] / step);
      value = static_cast<float>(level) / 255;
    });
  }
}

void to_grey(Image& image) { image = {1, image.size, greys_of(image)}; }

}  // namespace stoker
