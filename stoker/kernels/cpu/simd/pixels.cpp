#include "stoker/kernels/cpu/simd/pixels.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/pixels.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

/// After this many values, the pattern of channels lines up with the vector lanes again.
constexpr int64_t kPeriod = 3 * kLanes;

void from_planes(const uint8_t* planes, int64_t pixels, int64_t channels, float* out) {
  for_each_span(pixels, [&](auto span) HWY_ATTR {
    const auto plane = [&](int64_t c) HWY_ATTR { return span.load(planes + c * pixels) / splat(255); };
    if (channels == 1) {
      span.store(plane(0), out);
    } else if (span.count == kLanes) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), Floats(), out + 3 * span.offset);
    } else {
      std::array<float, kPeriod> tail{};
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), Floats(), tail.data());
      std::copy_n(tail.data(), 3 * span.count, out + 3 * span.offset);
    }
  });
}

void standardize(float* x, int64_t pixels, int64_t channels, const float* mean, const float* deviation) {
  std::array<float, kPeriod> means{};
  std::array<float, kPeriod> deviations{};
  for (int64_t i = 0; i < kPeriod; i += channels) {
    std::copy_n(mean, channels, means.data() + i);
    std::copy_n(deviation, channels, deviations.data() + i);
  }
  for_each_span(pixels * channels, [&](auto span) HWY_ATTR {
    const Span<true> phase{span.offset % kPeriod};
    span.store((span.load(x) - phase.load(means.data())) / phase.load(deviations.data()), x);
  });
}

template <class Value>
void blend_rows(const Value* rows, int64_t stride, Taps taps, int64_t values, float* out) {
  for_each_span(values, [&](auto span) HWY_ATTR {
    Vector sum = zeros();
    for (int64_t i = 0; i < taps.count; ++i)
      sum = hn::MulAdd(splat(taps.weights[i]), span.load(rows + (taps.firsts[0] + i) * stride), sum);
    span.store(std::is_same_v<Value, float> ? sum : sum / splat(255), out);
  });
}

void blend_pixels(const float* row, int64_t channels, Taps taps, int64_t outputs, float* out) {
  const hn::FixedTag<float, 4> pixel;
  for (int64_t x = 0; x < outputs; ++x, taps.weights += taps.count) {
    auto sum = hn::Zero(pixel);
    for (int64_t i = 0; i < taps.count; ++i)
      sum = hn::MulAdd(hn::Set(pixel, taps.weights[i]), hn::LoadU(pixel, row + (taps.firsts[x] + i) * channels), sum);
    // The unused lanes spill into the following pixels, which overwrite them later.
    if ((outputs - x) * channels >= 4) {
      hn::StoreU(sum, pixel, out + x * channels);
    } else {
      hn::StoreN(sum, pixel, out + x * channels, static_cast<size_t>(channels));
    }
  }
}

const PixelKernels& table() {
  static constexpr PixelKernels kTable{from_planes, standardize, blend_rows<float>, blend_rows<uint8_t>, blend_pixels};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const PixelKernels& pixel_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
