#include "stoker/data/images/resample.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/simd/pixels.h"

namespace stoker {
namespace {

double triangle_kernel(double x) { return std::max(0.0, 1 - x); }

/// Keys's cubic convolution kernel, with a = -1/2.
double cubic_kernel(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// The filter that resamples an interval of one axis to `outputs` pixels. It reads only the input pixels that overlap
/// the interval.
class AxisFilter {
 public:
  AxisFilter(double start, double extent, int64_t limit, int64_t outputs, Interpolation interpolation)
      : inputs_{std::clamp<int64_t>(static_cast<int64_t>(start), 0, limit - 1),
                std::clamp<int64_t>(static_cast<int64_t>(std::ceil(start + extent)), 1, limit)} {
    const double scale = extent / static_cast<double>(outputs);
    const bool is_cubic = interpolation == Interpolation::kBicubic;
    const double unit = std::max(scale, 1.0);
    const double support = is_cubic ? 2 * unit : unit;
    taps_ = std::min(inputs_.size(), static_cast<int64_t>(std::ceil(2 * support)));
    std::vector<double> weights(static_cast<size_t>(taps_));
    for (int64_t out = 0; out < outputs; ++out) {
      const double centre = start + scale * (static_cast<double>(out) + 0.5);
      const int64_t first = std::clamp<int64_t>(std::llround(centre - support), inputs_.begin, inputs_.end - taps_);
      double total = 0;
      for (int64_t in = first; double& weight : weights)
        total += weight =
            (is_cubic ? cubic_kernel : triangle_kernel)(std::abs(static_cast<double>(in++) + 0.5 - centre) / unit);
      firsts_.push_back(first - inputs_.begin);
      for (const double weight : weights) weights_.push_back(static_cast<float>(weight / total));
    }
  }

  Range inputs() const { return inputs_; }
  /// Returns the weights for the outputs from `first` on. Their input positions are relative to the start of
  /// `inputs()`.
  kernels::simd::Taps taps(int64_t first = 0) const {
    return {firsts_.data() + first, weights_.data() + first * taps_, taps_};
  }

 private:
  Range inputs_;
  int64_t taps_;
  std::vector<int64_t> firsts_;
  std::vector<float> weights_;
};

/// Filters vertically first, which vectorises over whole rows, and then horizontally along each resulting row.
template <class Value>
void resample(const Value* pixels, Size size, int64_t channels, const View& view, Image& result) {
  const kernels::simd::PixelKernels& simd = kernels::simd::pixel_kernels();
  const AxisFilter down(view.top, view.height, size.height, view.size.height, view.interpolation);
  const AxisFilter across(view.left, view.width, size.width, view.size.width, view.interpolation);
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

void resize(Image& image, Size size, Interpolation interpolation) {
  if (size == image.size) return;
  thread_local Image result;
  resample(image.values.data(), image.size, image.channels, View::of({.size = image.size}, size, interpolation),
           result);
  std::swap(image, result);
}

void render(const Picture& picture, Size full, View view, Image& image) {
  const double down = static_cast<double>(picture.height) / static_cast<double>(full.height);
  const double across = static_cast<double>(picture.width) / static_cast<double>(full.width);
  view = {view.top * down, view.left * across, view.height * down, view.width * across, view.size, view.interpolation};
  if (picture.rgb16.empty()) {
    resample(picture.rgb.data(), {picture.height, picture.width}, 3, view, image);
  } else {
    std::vector<float> values(picture.rgb16.size());
    std::ranges::transform(picture.rgb16, values.begin(),
                           [](uint16_t value) { return static_cast<float>(value) / 65535; });
    resample(values.data(), {picture.height, picture.width}, 3, view, image);
  }
  if (view.interpolation == Interpolation::kBilinear) return;
  for (float& value : image.values) value = std::clamp(value, 0.0F, 1.0F);  // A cubic overshoots at edges.
}

void render(const ImageFile& file, const View& view, Image& image) {
  const double shrink =
      std::min(view.height / static_cast<double>(view.size.height), view.width / static_cast<double>(view.size.width));
  render(file.decode(shrink), {file.height(), file.width()}, view, image);
}

}  // namespace stoker
