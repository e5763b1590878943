#include "stoker/data/images/geometry.h"

#include <algorithm>

namespace stoker {
namespace {

/// Returns a thread-local image of zeros to build a result in. Swapping it with the input reuses both buffers.
Image& zeroed_scratch_image(int64_t channels, Size size) {
  thread_local Image image;
  image.reshape(channels, size);
  std::ranges::fill(image.values, 0.0F);
  return image;
}

/// Calls `body(row, first column, number of values)` for each row of the intersection of the box and the image.
template <class Body>
void for_each_box_row(const Image& image, const Box& box, const Body& body) {
  const int64_t left = std::max<int64_t>(box.left, 0);
  const int64_t width = std::min(box.left + box.size.width, image.size.width) - left;
  if (width <= 0) return;
  const int64_t bottom = std::min(box.top + box.size.height, image.size.height);
  for (int64_t row = std::max<int64_t>(box.top, 0); row < bottom; ++row) body(row, left, width * image.channels);
}

}  // namespace

View View::of(const Box& box, Size size, Interpolation interpolation) {
  return {static_cast<double>(box.top),
          static_cast<double>(box.left),
          static_cast<double>(box.size.height),
          static_cast<double>(box.size.width),
          size,
          interpolation};
}

void crop(Image& image, const Box& box) {
  Image& result = zeroed_scratch_image(image.channels, box.size);
  for_each_box_row(image, box, [&](int64_t row, int64_t column, int64_t values) {
    std::copy_n(image.pixel(row, column), values, result.pixel(row - box.top, column - box.left));
  });
  std::swap(image, result);
}

void flip_horizontally(Image& image) {
  for (int64_t row = 0; row < image.size.height; ++row) {
    for (int64_t left = 0, right = image.size.width - 1; left < right; ++left, --right) {
      std::swap_ranges(image.pixel(row, left), image.pixel(row, left + 1), image.pixel(row, right));
    }
  }
}

void erase(Image& image, const Box& box) {
  for_each_box_row(image, box, [&](int64_t row, int64_t column, int64_t values) {
    std::fill_n(image.pixel(row, column), values, 0.0F);
  });
}

int64_t paste(Image& image, const Image& other, const Box& box) {
  int64_t copied = 0;
  for_each_box_row(image, box, [&](int64_t row, int64_t column, int64_t values) {
    std::copy_n(other.pixel(row, column), values, image.pixel(row, column));
    copied += values;
  });
  return copied / image.channels;
}

void warp(Image& image, const Warp& source) {
  Image& result = zeroed_scratch_image(image.channels, image.size);
  for (int64_t row = 0; row < image.size.height; ++row) {
    for (int64_t column = 0; column < image.size.width; ++column) {
      const auto along = [&](const std::array<double, 3>& factors) {
        return factors[0] * (static_cast<double>(column) + 0.5) + factors[1] * (static_cast<double>(row) + 0.5) +
               factors[2];
      };
      const double x = along(source.x);
      const double y = along(source.y);
      if (x >= 0 && y >= 0 && x < static_cast<double>(image.size.width) && y < static_cast<double>(image.size.height))
        std::copy_n(image.pixel(static_cast<int64_t>(y), static_cast<int64_t>(x)), image.channels,
                    result.pixel(row, column));
    }
  }
  std::swap(image, result);
}

}  // namespace stoker
