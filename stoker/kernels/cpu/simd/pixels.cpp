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

/// Values after which the channels line up with the lanes again.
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

const PixelKernels& table() {
  static constexpr PixelKernels kTable{from_planes, standardize};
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
