#include "stoker/kernels/cpu/simd/pooling.h"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/pooling.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

/// The part of one window that is inside the feature map.
struct Patch {
  int64_t corner;  ///< The offset of the window's first tap, which may lie outside.
  int64_t first_row, end_row;
  int64_t first_column, end_column;
};

/// Calls `body(output offset, patch)` for each output pixel.
template <class Body>
HWY_INLINE void for_each_patch(MapShape shape, Window window, const Body& body) {
  const int64_t rows = window.positions(shape.height);
  const int64_t columns = window.positions(shape.width);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t top = row * window.stride - window.padding;
      const int64_t left = column * window.stride - window.padding;
      body((row * columns + column) * shape.channels,
           Patch{(top * shape.width + left) * shape.channels, std::max<int64_t>(0, -top),
                 std::min(window.size, shape.height - top), std::max<int64_t>(0, -left),
                 std::min(window.size, shape.width - left)});
    }
  }
}

/// Calls `body(input offset, tap number)` for each pixel of a patch.
template <class Body>
HWY_INLINE void for_each_tap(const Patch& patch, MapShape shape, Window window, const Body& body) {
  for (int64_t r = patch.first_row; r < patch.end_row; ++r) {
    for (int64_t s = patch.first_column; s < patch.end_column; ++s) {
      body(patch.corner + (r * shape.width + s) * shape.channels, splat(static_cast<float>(r * window.size + s)));
    }
  }
}

void max(Numbers x, MapShape shape, Window window, Numbers y, uint8_t* choices) {
  for_each_patch(shape, window, [&](int64_t out, const Patch& patch) HWY_ATTR {
    for_each_span(shape.channels, [&](auto span) HWY_ATTR {
      Vector best = hn::Neg(hn::Inf(Floats()));
      Vector choice = splat(static_cast<float>(patch.first_row * window.size + patch.first_column));
      for_each_tap(patch, shape, window, [&](int64_t in, Vector tap) HWY_ATTR {
        const Vector value = span.load(x + in);
        const auto wins = is_new_max(value, best);
        best = hn::IfThenElse(wins, value, best);
        choice = hn::IfThenElse(wins, tap, choice);
      });
      span.store(best, y + out);
      span.store(choice, choices + out);
    });
  });
}

void max_gradient(Numbers dy, const uint8_t* choices, MapShape shape, Window window, Numbers dx) {
  dx.clear(shape.channels * shape.height * shape.width);
  for_each_patch(shape, window, [&](int64_t out, const Patch& patch) HWY_ATTR {
    for_each_span(shape.channels, [&](auto span) HWY_ATTR {
      const Vector gradient = span.load(dy + out);
      const Vector choice = span.load(choices + out);
      for_each_tap(patch, shape, window, [&](int64_t in, Vector tap) HWY_ATTR {
        span.store(span.load(dx + in) + hn::IfThenElseZero(hn::Eq(choice, tap), gradient), dx + in);
      });
    });
  });
}

/// Calls `body(span, begin, end)` for a few pixels at a time, so that memory is read almost sequentially.
template <class Body>
HWY_INLINE void for_each_band(MapShape shape, const Body& body) {
  const int64_t band = 8 * shape.channels;
  const int64_t size = shape.height * shape.width * shape.channels;
  for (int64_t begin = 0; begin < size; begin += band) {
    for_each_span(shape.channels, [&](auto span) HWY_ATTR { body(span, begin, std::min(begin + band, size)); });
  }
}

void average(Numbers x, MapShape shape, Numbers y) {
  std::vector<float> sums(static_cast<size_t>(shape.channels));
  for_each_band(shape, [&](auto span, int64_t begin, int64_t end) HWY_ATTR {
    Vector sum = span.load(sums.data());
    for (int64_t pixel = begin; pixel < end; pixel += shape.channels) sum += span.load(x + pixel);
    span.store(sum, sums.data());
  });
  const Vector pixels = splat(static_cast<float>(shape.height * shape.width));
  for_each_span(shape.channels, [&](auto span) HWY_ATTR { span.store(span.load(sums.data()) / pixels, y); });
}

void scale(Numbers x, const float* scales, MapShape shape, Numbers y) {
  for_each_band(shape, [&](auto span, int64_t begin, int64_t end) HWY_ATTR {
    const Vector factor = span.load(scales);
    for (int64_t pixel = begin; pixel < end; pixel += shape.channels)
      span.store(span.load(x + pixel) * factor, y + pixel);
  });
}

void scale_gradient(Numbers x, const float* scales, Numbers dy, MapShape shape, Numbers dx, float* dscales) {
  std::fill_n(dscales, shape.channels, 0.0F);
  for_each_band(shape, [&](auto span, int64_t begin, int64_t end) HWY_ATTR {
    const Vector factor = span.load(scales);
    Vector sum = zeros();
    for (int64_t pixel = begin; pixel < end; pixel += shape.channels) {
      const Vector gradient = span.load(dy + pixel);
      sum = hn::MulAdd(gradient, span.load(x + pixel), sum);
      span.store(gradient * factor, dx + pixel);
    }
    span.store(span.load(dscales) + sum, dscales);
  });
}

const PoolingKernels& table() {
  static constexpr PoolingKernels kTable{max, max_gradient, average, scale, scale_gradient};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const PoolingKernels& pooling_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
