#include "stoker/data/images/geometry.h"

#include <algorithm>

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

}  // namespace

void crop(Image& image, const Box& box) {
  Image& result = blank(image.channels, box.size);
  for_each_run(image, box, [&](int64_t row, int64_t column, int64_t values) {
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
  for_each_run(image, box, [&](int64_t row, int64_t column, int64_t values) {
    std::fill_n(image.pixel(row, column), values, 0.0F);
  });
}

}  // namespace stoker
