#include "stoker/data/images/resample.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/simd/pixels.h"

namespace stoker {
namespace {

/// The triangle filter that takes a stretch of one axis to `outputs` pixels. It sees only those that the stretch
/// touches.
class Filter {
 public:
  Filter(double start, double extent, int64_t limit, int64_t outputs)
      : inputs_{std::clamp<int64_t>(static_cast<int64_t>(start), 0, limit - 1),
                std::clamp<int64_t>(static_cast<int64_t>(std::ceil(start + extent)), 1, limit)} {
    const double scale = extent / static_cast<double>(outputs);
    const double reach = std::max(scale, 1.0);
    taps_ = std::min(inputs_.size(), static_cast<int64_t>(std::ceil(2 * reach)));
    std::vector<double> weights(static_cast<size_t>(taps_));
    for (int64_t out = 0; out < outputs; ++out) {
      const double centre = start + scale * (static_cast<double>(out) + 0.5);
      const int64_t first = std::clamp<int64_t>(std::llround(centre - reach), inputs_.begin, inputs_.end - taps_);
      double total = 0;
      for (int64_t in = first; double& weight : weights)
        total += weight = std::max(0.0, 1 - std::abs(static_cast<double>(in++) + 0.5 - centre) / reach);
      firsts_.push_back(first - inputs_.begin);
      for (const double weight : weights) weights_.push_back(static_cast<float>(weight / total));
    }
  }

  Range inputs() const { return inputs_; }
  /// From output `first` on. Its places count from the first of `inputs`.
  kernels::simd::Taps taps(int64_t first = 0) const {
    return {firsts_.data() + first, weights_.data() + first * taps_, taps_};
  }

 private:
  Range inputs_;
  int64_t taps_;
  std::vector<int64_t> firsts_;
  std::vector<float> weights_;
};

/// Down first, where whole rows go through vectors, and then across the one row that results.
template <class Value>
void resample(const Value* pixels, Size size, int64_t channels, const View& view, Image& result) {
  const kernels::simd::PixelKernels& simd = kernels::simd::pixel_kernels();
  const Filter down(view.top, view.height, size.height, view.size.height);
  const Filter across(view.left, view.width, size.width, view.size.width);
  const Value* corner = pixels + (down.inputs().begin * size.width + across.inputs().begin) * channels;
  const int64_t values = across.inputs().size() * channels;
  std::vector<float> line(static_cast<size_t>(values + 3));
  result.reshape(channels, view.size);
  for (int64_t row = 0; row < view.size.height; ++row) {
    if constexpr (std::is_same_v<Value, float>) {
      simd.blend_rows(corner, size.width * channels, down.taps(row), values, line.data());
    } else {
      simd.blend_byte_rows(corner, size.width * channels, down.taps(row), values, line.data());
    }
    simd.blend_pixels(line.data(), channels, across.taps(), view.size.width, result.pixel(row, 0));
  }
}

}  // namespace

View View::of(const Box& box, Size size) {
  return {static_cast<double>(box.top), static_cast<double>(box.left), static_cast<double>(box.size.height),
          static_cast<double>(box.size.width), size};
}

void resize(Image& image, Size size) {
  if (size == image.size) return;
  thread_local Image result;
  resample(image.values.data(), image.size, image.channels, View::of({.size = image.size}, size), result);
  std::swap(image, result);
}

void render(const Picture& picture, Size full, View view, Image& image) {
  const double down = static_cast<double>(picture.height) / static_cast<double>(full.height);
  const double across = static_cast<double>(picture.width) / static_cast<double>(full.width);
  view = {view.top * down, view.left * across, view.height * down, view.width * across, view.size};
  resample(picture.rgb.data(), {picture.height, picture.width}, 3, view, image);
}

}  // namespace stoker
