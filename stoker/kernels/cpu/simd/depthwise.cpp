#include "stoker/kernels/cpu/simd/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

void spread(Numbers from, int64_t pixels, int64_t channels, float* to, int64_t step) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, from = from + channels, to += step)
    for_each_span(channels, [&](auto span) HWY_ATTR { kVector.store(span.load(from), to + span.offset); });
}

/// Returns `values` with lane c moved to lane c XOR `set`.
HWY_INLINE Vector exchange(Vector values, int64_t set) {
  const auto lanes = hn::Iota(Integers(), 0) ^ hn::Set(Integers(), static_cast<int32_t>(set));
  return hn::TableLookupLanes(values, hn::IndicesFromVec(Floats(), lanes));
}

/// Adds one set of weights times the pixels under the window to the `sums` of some positions, for one vector.
template <size_t kPositions>
HWY_INLINE void add_window(const Sweep& sweep, std::span<const WindowRow> rows, int64_t pixel_offset,
                           int64_t weight_offset, std::array<Vector, kPositions>& sums) {
  for (const WindowRow& row : rows) {
    const float* x = row.pixels + pixel_offset;
    const float* weights = row.weights + weight_offset;
    for (int64_t tap = 0; tap < sweep.taps; ++tap, x += sweep.tap_step, weights += sweep.padded_channels) {
      const Vector weight = kVector.load(weights);
      HWY_UNROLL(6)
      for (size_t i = 0; i < kPositions; ++i)
        sums[i] = hn::MulAdd(weight, kVector.load(x + i * sweep.position_step), sums[i]);
    }
  }
}

void convolve(const Sweep& given, std::span<const WindowRow> rows, const float* bias, Numbers y) {
  const Sweep sweep = given;  // The stores below could otherwise change it, as far as the compiler knows.
  for_each_block<6>(sweep.positions, [&](auto block, int64_t first) HWY_ATTR {
    for_each_span(sweep.channels, [&](auto span) HWY_ATTR {
      const int64_t pixel_offset = first * sweep.position_step + span.offset;
      std::array<Vector, block.value> sums;
      sums.fill(bias == nullptr ? zeros() : span.load(bias));
      add_window(sweep, rows, pixel_offset, span.offset, sums);
      for (int64_t set = 1; set < sweep.group_size; ++set) {
        std::array<Vector, block.value> others;
        others.fill(zeros());
        add_window(sweep, rows, pixel_offset, set * sweep.set_step + span.offset, others);
        HWY_UNROLL(6)
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += exchange(others[i], set);
      }
      HWY_UNROLL(6)
      for (size_t i = 0; i < sums.size(); ++i)
        span.store(sums[i], y + (first + static_cast<int64_t>(i)) * sweep.channels);
    });
  });
}

/// Adds to the gradients of `kTaps` taps in each of `kSets` sets, for one vector of channels.
template <size_t kTaps, size_t kSets>
HWY_INLINE void correlate_block(const Sweep& sweep, const float* x, const float* dy, int64_t dy_step, int64_t first_set,
                                float* dweights) {
  Block<kSets, kTaps> sums;
  for (auto& set : sums) set.fill(zeros());
  for (int64_t position = 0; position < sweep.positions; ++position, x += sweep.position_step, dy += dy_step) {
    HWY_UNROLL(4)
    for (size_t set = 0; set < kSets; ++set) {
      const Vector gradient =
          kSets == 1 ? kVector.load(dy) : exchange(kVector.load(dy), first_set + static_cast<int64_t>(set));
      HWY_UNROLL(7)
      for (size_t i = 0; i < kTaps; ++i)
        sums[set][i] = hn::MulAdd(gradient, kVector.load(x + i * sweep.tap_step), sums[set][i]);
    }
  }
  HWY_UNROLL(4)
  for (size_t set = 0; set < kSets; ++set) {
    float* total = dweights + (first_set + static_cast<int64_t>(set)) * sweep.set_step;
    HWY_UNROLL(7)
    for (size_t i = 0; i < kTaps; ++i, total += sweep.padded_channels)
      kVector.store(kVector.load(total) + sums[set][i], total);
  }
}

void correlate(const Sweep& given, const float* pixels, const float* dy, int64_t dy_step, float* dweights) {
  const Sweep sweep = given;
  for_each_block<7>(sweep.taps, [&](auto taps, int64_t first) HWY_ATTR {
    for (int64_t channel = 0; channel < sweep.padded_channels; channel += kLanes) {
      const float* x = pixels + first * sweep.tap_step + channel;
      float* sums = dweights + first * sweep.padded_channels + channel;
      if (sweep.group_size == 1) correlate_block<taps.value, 1>(sweep, x, dy + channel, dy_step, 0, sums);
      for (int64_t set = 0; set + 1 < sweep.group_size; set += 2)
        correlate_block<taps.value, 2>(sweep, x, dy + channel, dy_step, set, sums);
    }
  });
}

const DepthwiseKernels& table() {
  static constexpr DepthwiseKernels kTable{kLanes, spread, convolve, correlate};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const DepthwiseKernels& depthwise_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
