#include "stoker/kernels/cpu/simd/pooling.h"

#include <algorithm>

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

void average(Numbers x, MapShape shape, Numbers y) {
  const int64_t pixels = shape.height * shape.width;
  for_each_span(shape.channels, [&](auto span) HWY_ATTR {
    Vector sum = zeros();
    for (int64_t pixel = 0; pixel < pixels; ++pixel) sum += span.load(x + pixel * shape.channels);
    span.store(sum / splat(static_cast<float>(pixels)), y);
  });
}

void average_gradient(Numbers dy, MapShape shape, Numbers dx) {
  const int64_t pixels = shape.height * shape.width;
  const Vector share = splat(1 / static_cast<float>(pixels));
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for_each_span(shape.channels,
                  [&](auto span) HWY_ATTR { span.store(span.load(dy) * share, dx + pixel * shape.channels); });
  }
}

const PoolingKernels& table() {
  static constexpr PoolingKernels kTable{max, max_gradient, average, average_gradient};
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
