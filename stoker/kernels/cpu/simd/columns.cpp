#include "stoker/kernels/cpu/simd/columns.h"

#include <algorithm>
#include <vector>

#include "stoker/kernels/cpu/simd/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/columns.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

/// Calls `body(span, begin, end)` for a few rows at a time. There are enough rows to make it worth keeping a column's
/// coefficients and sums in registers, and few enough to read memory almost sequentially. `begin` and `end` are the
/// offsets of rows. The hardware does not foresee this order, so the next band of each of the `streams` is prefetched.
template <class Body>
HWY_INLINE void for_each_band(Matrix x, std::initializer_list<Numbers> streams, const Body& body) {
  const int64_t band = 8 * x.columns;
  const int64_t size = x.rows * x.columns;
  for (int64_t begin = 0; begin < size; begin += band) {
    for_each_span(x.columns, [&](auto span) HWY_ATTR {
      for (const Numbers stream : streams) {
        if (!stream) continue;
        const int64_t ahead = begin + std::max<int64_t>(band, 1024) + 8 * span.offset;
        for (int64_t i = 0; i < 8 * kLanes; i += kCacheLine)
          __builtin_prefetch((stream + ahead + i).as<char>(), /*rw=*/0, /*locality=*/2);
      }
      body(span, begin, std::min(begin + band, size));
    });
  }
}

template <Activation kKind, class AnySpan>
HWY_INLINE Vector load_gated(AnySpan span, Upstream upstream, int64_t row, Vector deviation) {
  const Vector gradient = span.load(upstream.gradient + row);
  if constexpr (kKind == Activation::kNone) return gradient;
  const Vector input = kKind == Activation::kRelu && upstream.output
                           ? span.load(upstream.output + row)
                           : hn::MulAdd(deviation, span.load(upstream.scale), span.load(upstream.bias));
  return differentiate<kKind>(input, gradient);
}

/// Computes Σ w and Σ w · (x - centre), for the weights w that `weigh(span, row, x - centre)` returns.
template <class Weigh>
HWY_INLINE void weighted_sums(Matrix x, Numbers centre, double* sum, double* product_sum,
                              std::initializer_list<Numbers> streams, const Weigh& weigh) {
  std::vector<float> totals(2 * static_cast<size_t>(x.columns));
  float* weights = totals.data();
  float* products = weights + x.columns;
  for_each_band(x, streams, [&](auto span, int64_t begin, int64_t end) HWY_ATTR {
    const Vector middle = span.load(centre);
    Vector band_weights = zeros();
    Vector band_products = zeros();
    for (int64_t row = begin; row < end; row += x.columns) {
      const Vector deviation = span.load(x.data + row) - middle;
      const Vector weight = weigh(span, row, deviation);
      band_weights += weight;
      band_products = hn::MulAdd(weight, deviation, band_products);
    }
    span.store(span.load(weights) + band_weights, weights);
    span.store(span.load(products) + band_products, products);
  });
  std::copy_n(weights, x.columns, sum);
  std::copy_n(products, x.columns, product_sum);
}

void moments(Matrix x, double* sum, double* square_sum) {
  // The sums are taken relative to the first row and corrected in float64, so that a large mean does not cost the
  // variance its precision.
  weighted_sums(x, x.data, sum, square_sum, {x.data},
                [](auto /*span*/, int64_t /*row*/, Vector deviation) HWY_ATTR { return deviation; });
  const auto rows = static_cast<double>(x.rows);
  for (int64_t c = 0; c < x.columns; ++c) {
    const double centre = x.data[c];
    square_sum[c] += centre * (2 * sum[c] + rows * centre);
    sum[c] += rows * centre;
  }
}

void normalize(Matrix x, Line line, Numbers residual, Activation activation, Numbers y) {
  with_constant(activation, [&](auto kind) HWY_ATTR {
    for_each_band(x, {x.data, residual, y}, [&](auto span, int64_t begin, int64_t end) HWY_ATTR {
      const Vector centre = span.load(line.centre);
      const Vector slope = span.load(line.slope);
      const Vector shift = span.load(line.shift);
      for (int64_t row = begin; row < end; row += x.columns) {
        Vector value = hn::MulAdd(span.load(x.data + row) - centre, slope, shift);
        if (residual) value += span.load(residual + row);
        span.store(activate<kind.value>(value), y + row);
      }
    });
  });
}

void sum_gradients(Matrix x, Upstream upstream, const float* mean, double* sum, double* product_sum, Numbers gated) {
  with_constant(upstream.activation, [&](auto kind) HWY_ATTR {
    weighted_sums(x, mean, sum, product_sum, {x.data, upstream.gradient, upstream.output, gated},
                  [&](auto span, int64_t row, Vector deviation) HWY_ATTR {
                    const Vector gradient = load_gated<kind.value>(span, upstream, row, deviation);
                    if (gated) span.store(gradient, gated + row);
                    return gradient;
                  });
  });
}

void input_gradient(Matrix x, Upstream upstream, Line line, Numbers dx) {
  with_constant(upstream.activation, [&](auto kind) HWY_ATTR {
    for_each_band(x, {x.data, upstream.gradient, dx}, [&](auto span, int64_t begin, int64_t end) HWY_ATTR {
      const Vector gain = span.load(upstream.scale);
      const Vector centre = span.load(line.centre);
      const Vector slope = span.load(line.slope);
      const Vector shift = span.load(line.shift);
      for (int64_t row = begin; row < end; row += x.columns) {
        const Vector deviation = span.load(x.data + row) - centre;
        const Vector gradient = load_gated<kind.value>(span, upstream, row, deviation);
        span.store(hn::MulAdd(gradient, gain, hn::MulAdd(deviation, slope, shift)), dx + row);
      }
    });
  });
}

const ColumnKernels& table() {
  static constexpr ColumnKernels kTable{moments, normalize, sum_gradients, input_gradient};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const ColumnKernels& column_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
