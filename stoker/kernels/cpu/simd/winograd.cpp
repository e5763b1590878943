#include "stoker/kernels/cpu/simd/winograd.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidth = 2 * kLanes;

// The polynomials are evaluated at 0, ±a, ±b and infinity. These values of a and b give a third of the rounding error
// of the usual 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;
// The reciprocals of the Lagrange denominators, which are folded into the kernel transform.
constexpr float kAtZero = 1 / (kAA * kBB);
constexpr float kAtA = 1 / (2 * kAA * (kAA - kBB));
constexpr float kAtB = 1 / (2 * kBB * (kBB - kAA));

template <size_t kSize>
using Line = std::array<Vector, kSize>;

HWY_INLINE Vector add_times(Vector sum, float factor, Vector x) { return hn::MulAdd(splat(factor), x, sum); }

HWY_INLINE Line<6> input_to_points(const Line<6>& d) {
  const Vector even_a = add_times(d[4], -kBB, d[2]);
  const Vector odd_a = add_times(d[3], -kBB, d[1]);
  const Vector even_b = add_times(d[4], -kAA, d[2]);
  const Vector odd_b = add_times(d[3], -kAA, d[1]);
  return {add_times(add_times(d[4], -kAA - kBB, d[2]), kAA * kBB, d[0]),
          add_times(even_a, kA, odd_a),
          add_times(even_a, -kA, odd_a),
          add_times(even_b, kB, odd_b),
          add_times(even_b, -kB, odd_b),
          add_times(add_times(d[5], -kAA - kBB, d[3]), kAA * kBB, d[1])};
}

HWY_INLINE Line<4> points_to_output(const Line<6>& m) {
  const Vector even_a = m[1] + m[2];
  const Vector odd_a = (m[1] - m[2]) * splat(kA);
  const Vector even_b = m[3] + m[4];
  const Vector odd_b = (m[3] - m[4]) * splat(kB);
  return {m[0] + even_a + even_b, odd_a + odd_b, add_times(even_a * splat(kAA), kBB, even_b),
          add_times(add_times(m[5], kAA, odd_a), kBB, odd_b)};
}

HWY_INLINE Line<6> output_to_points(const Line<4>& y) {
  const Vector even_a = add_times(y[0], kAA, y[2]);
  const Vector odd_a = add_times(y[1], kAA, y[3]);
  const Vector even_b = add_times(y[0], kBB, y[2]);
  const Vector odd_b = add_times(y[1], kBB, y[3]);
  return {y[0],
          add_times(even_a, kA, odd_a),
          add_times(even_a, -kA, odd_a),
          add_times(even_b, kB, odd_b),
          add_times(even_b, -kB, odd_b),
          y[3]};
}

HWY_INLINE Line<6> kernel_to_points(const Line<3>& g) {
  const Vector even_a = add_times(g[0], kAA, g[2]) * splat(kAtA);
  const Vector even_b = add_times(g[0], kBB, g[2]) * splat(kAtB);
  return {g[0] * splat(kAtZero),
          add_times(even_a, kA * kAtA, g[1]),
          add_times(even_a, -kA * kAtA, g[1]),
          add_times(even_b, kB * kAtB, g[1]),
          add_times(even_b, -kB * kAtB, g[1]),
          g[2]};
}

HWY_INLINE Line<3> points_to_kernel(const Line<6>& u) {
  const Vector even_a = (u[1] + u[2]) * splat(kAtA);
  const Vector even_b = (u[3] + u[4]) * splat(kAtB);
  return {add_times(even_a + even_b, kAtZero, u[0]),
          add_times((u[1] - u[2]) * splat(kA * kAtA), kB * kAtB, u[3] - u[4]),
          add_times(add_times(u[5], kAA, even_a), kBB, even_b)};
}

/// Reads a square with `load(row, column)`, applies the 1-D transform `along` to its columns and then to its rows, and
/// writes the result with `store(row, column, x)`.
template <size_t kIn, size_t kOut, class Load, class Store>
HWY_INLINE void transform(Line<kOut> (*along)(const Line<kIn>&), const Load& load, const Store& store) {
  std::array<Line<kOut>, kIn> columns;
  Line<kIn> line;
  HWY_UNROLL(6)
  for (size_t column = 0; column < kIn; ++column) {
    HWY_UNROLL(6)
    for (size_t row = 0; row < kIn; ++row) line[row] = load(row, column);
    columns[column] = along(line);
  }
  HWY_UNROLL(6)
  for (size_t row = 0; row < kOut; ++row) {
    HWY_UNROLL(6)
    for (size_t column = 0; column < kIn; ++column) line[column] = columns[column][row];
    const Line<kOut> result = along(line);
    HWY_UNROLL(6)
    for (size_t column = 0; column < kOut; ++column) store(row, column, result[column]);
  }
}

/// Returns a pointer to each pixel of the patch, or null for pixels outside the image.
template <size_t kSide, class Number>
HWY_INLINE std::array<std::array<Number*, kSide>, kSide> pixels_of(const Patch& patch) {
  std::array<std::array<Number*, kSide>, kSide> pixels;
  for (int64_t i = 0; i < int64_t{kSide}; ++i) {
    for (int64_t j = 0; j < int64_t{kSide}; ++j) {
      const int64_t row = patch.top + i;
      const int64_t column = patch.left + j;
      const bool is_inside = row >= 0 && row < patch.height && column >= 0 && column < patch.width;
      pixels[i][j] = is_inside ? patch.image.as<Number>() + (row * patch.width + column) * patch.pixel_stride : nullptr;
    }
  }
  return pixels;
}

/// Calls `body` with the result of `pixels_of`, typed as float32 or bfloat16 to match the image.
template <size_t kSide, class Body>
HWY_INLINE void with_pixels(const Patch& patch, const Body& body) {
  patch.image.is_bf16() ? body(pixels_of<kSide, hwy::bfloat16_t>(patch)) : body(pixels_of<kSide, float>(patch));
}

HWY_INLINE float* point(Points points, size_t row, size_t column) {
  return points.data + static_cast<int64_t>(6 * row + column) * points.stride;
}

template <size_t kSide, Line<6> (*kAlong)(const Line<kSide>&)>
void from_patch(const Patch& patch, Points points) {
  with_pixels<kSide>(patch, [&](const auto& pixels) HWY_ATTR {
    for_each_span(patch.channels, [&](auto span) HWY_ATTR {
      transform(
          kAlong, [&](size_t i, size_t j) HWY_ATTR { return pixels[i][j] ? span.load(pixels[i][j]) : zeros(); },
          [&](size_t i, size_t j, Vector x) HWY_ATTR { kVector.store(x, point(points, i, j) + span.offset); });
    });
  });
}

void to_output(Points points, const float* bias, const Patch& patch) {
  with_pixels<kTileSide>(patch, [&](const auto& pixels) HWY_ATTR {
    for_each_span(patch.channels, [&](auto span) HWY_ATTR {
      const Vector shift = bias ? span.load(bias) : zeros();
      transform(
          points_to_output,
          [&](size_t i, size_t j) HWY_ATTR { return kVector.load(point(points, i, j) + span.offset); },
          [&](size_t i, size_t j, Vector x) HWY_ATTR {
            if (pixels[i][j]) span.store(x + shift, pixels[i][j]);
          });
    });
  });
}

void from_kernel(const float* taps, int64_t tap_stride, int64_t channels, Points points, int64_t panel_stride) {
  for_each_span(channels, [&](auto span) HWY_ATTR {
    const int64_t place = span.offset / kWidth * panel_stride + span.offset % kWidth;
    transform(
        kernel_to_points,
        [&](size_t i, size_t j) HWY_ATTR { return span.load(taps + static_cast<int64_t>(3 * i + j) * tap_stride); },
        [&](size_t i, size_t j, Vector x) HWY_ATTR { kVector.store(x, point(points, i, j) + place); });
  });
}

void add_to_kernel(Points points, int64_t channels, float* taps) {
  for_each_span(channels, [&](auto span) HWY_ATTR {
    transform(
        points_to_kernel, [&](size_t i, size_t j) HWY_ATTR { return kVector.load(point(points, i, j) + span.offset); },
        [&](size_t i, size_t j, Vector x) HWY_ATTR {
          float* tap = taps + static_cast<int64_t>(3 * i + j) * channels;
          span.store(span.load(tap) + x, tap);
        });
  });
}

void multiply(Strided a, int64_t rows, int64_t depth, const float* b, int64_t b_stride, int64_t columns, Result c,
              const Lookahead& next) {
  Prefetcher prefetcher(next, count_blocks(rows * kWidth / kPanelWidth, kPanelWidth), depth);
  for_each_block<kSumsInRegisters / 2>(rows, [&](auto block, int64_t row) HWY_ATTR {
    columns > kLanes
        ? multiply_block<block.value, 2>(a.from(row, 0), depth, b, b_stride, kWidth, c.from(row, 0), prefetcher)
        : multiply_block<block.value, 1>(a.from(row, 0), depth, b, b_stride, kLanes, c.from(row, 0), prefetcher);
  });
}

const WinogradKernels& table() {
  static constexpr WinogradKernels kTable{
      kWidth,        kLanes,  from_patch<6, input_to_points>, to_output, from_patch<4, output_to_points>, from_kernel,
      add_to_kernel, multiply};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const WinogradKernels& winograd_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
