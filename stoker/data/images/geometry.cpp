#include "stoker/data/images/geometry.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stoker {
namespace {

/// An image of zeros to build a result in. Swapping it with the input recycles both buffers.
Image& blank(int64_t channels, Size size) {
  thread_local Image image;
  image.reshape(channels, size);
  std::ranges::fill(image.values, 0.0F);
  return image;
}

/// Calls `body(row, column, values)` for each row's run of the box that lies on the image.
template <class Body>
void for_each_run(const Image& image, const Box& box, const Body& body) {
  const int64_t left = std::max<int64_t>(box.left, 0);
  const int64_t width = std::min(box.left + box.size.width, image.size.width) - left;
  if (width <= 0) return;
  const int64_t bottom = std::min(box.top + box.size.height, image.size.height);
  for (int64_t row = std::max<int64_t>(box.top, 0); row < bottom; ++row) body(row, left, width * image.channels);
}

/// Calls `body(output index, input index, weight)` for the triangle filter that resamples one axis.
template <class Body>
void for_each_weight(int64_t in_size, int64_t out_size, const Body& body) {
  const double scale = static_cast<double>(in_size) / static_cast<double>(out_size);
  const double reach = std::max(scale, 1.0);
  for (int64_t out = 0; out < out_size; ++out) {
    const double centre = scale * (static_cast<double>(out) + 0.5);
    const int64_t begin = std::max<int64_t>(0, std::llround(centre - reach));
    const int64_t end = std::min<int64_t>(in_size, std::llround(centre + reach));
    const auto weight = [&](int64_t in) {
      return std::max(0.0, 1 - std::abs(static_cast<double>(in) + 0.5 - centre) / reach);
    };
    double total = 0;
    for (int64_t in = begin; in < end; ++in) total += weight(in);
    for (int64_t in = begin; in < end; ++in) body(out, in, static_cast<float>(weight(in) / total));
  }
}

void add_scaled(const float* from, float weight, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
}

}  // namespace

void crop(Image& image, const Box& box) {
  Image& result = blank(image.channels, box.size);
  for_each_run(image, box, [&](int64_t row, int64_t column, int64_t values) {
    std::copy_n(image.pixel(row, column), values, result.pixel(row - box.top, column - box.left));
  });
  std::swap(image, result);
}

void resize(Image& image, Size size) {
  if (size.width != image.size.width) {
    Image& result = blank(image.channels, {image.size.height, size.width});
    for_each_weight(image.size.width, size.width, [&](int64_t out, int64_t in, float weight) {
      for (int64_t row = 0; row < image.size.height; ++row) {
        add_scaled(image.pixel(row, in), weight, image.channels, result.pixel(row, out));
      }
    });
    std::swap(image, result);
  }
  if (size.height != image.size.height) {
    Image& result = blank(image.channels, size);
    for_each_weight(image.size.height, size.height, [&](int64_t out, int64_t in, float weight) {
      add_scaled(image.pixel(in, 0), weight, size.width * image.channels, result.pixel(out, 0));
    });
    std::swap(image, result);
  }
}

void flip_horizontally(Image& image) {
  for (int64_t row = 0; row < image.size.height; ++row) {
    for (int64_t left = 0, right = image.size.width - 1; left < right; ++left, --right) {
      std::swap_ranges(image.pixel(row, left), image.pixel(row, left + 1), image.pixel(row, right));
    }
  }
}

void erase(Image& image, const Box& box) {
  for_each_run(image, box, [&](int64_t row, int64_t column, int64_t values) {
    std::fill_n(image.pixel(row, column), values, 0.0F);
  });
}

}  // namespace stoker
