#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// In floats. Added to strides that would be powers of two, and make all rows compete for one set of the cache.
inline constexpr int64_t kCacheLine = 16;

struct Strided {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  Strided from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

/// Rows that take a product, and the rows that it is added to, if any.
struct Result {
  float* data;
  int64_t stride;
  const float* addend = nullptr;
  int64_t addend_stride = 0;  ///< Zero for a bias.

  /// The same rows, added to.
  Result adding() const { return {data, stride, data, stride}; }
  Result from(int64_t row, int64_t column) const {
    return {data + row * stride + column, stride, addend == nullptr ? nullptr : addend + row * addend_stride + column,
            addend_stride};
  }
};

/// Matrix products whose right-hand side is cut into panels: a few vectors wide, and packed once for many uses.
struct PanelKernels {
  int64_t width;

  /// `b` is `depth` × `columns`, with one of its strides 1. Each panel takes `depth` rows of the full width.
  void (*pack)(Strided b, int64_t depth, int64_t columns, float* panels);
  /// c = a · panels, where `a` is `rows` × `depth`.
  void (*multiply)(Strided a, int64_t rows, int64_t depth, const float* panels, int64_t columns, Result c);
  /// Copies a matrix whose row stride is 1 into rows, which take a whole number of vectors.
  void (*straighten)(Strided from, int64_t rows, int64_t columns, float* to, int64_t stride);
};

const PanelKernels& panel_kernels();

}  // namespace stoker::kernels::simd
