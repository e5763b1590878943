#pragma once

#include <hwy/base.h>

#include <array>
#include <cstdint>

namespace stoker::kernels::simd {

/// The size of a cache line, in floats. It is added to strides that would otherwise be powers of two, which would map
/// all rows to the same cache set.
inline constexpr int64_t kCacheLine = 16;

/// A read-only view of a matrix with arbitrary strides.
template <class Element>
struct StridedOf {
  const Element* data;
  int64_t row_stride;
  int64_t column_stride;

  /// Returns the view that starts at (row, column).
  StridedOf from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

using Strided = StridedOf<float>;

/// Memory that will be read soon: `runs` runs of `bytes` bytes, which are `stride` bytes apart.
struct Upcoming {
  const void* data = nullptr;
  int64_t runs = 0;
  int64_t bytes = 0;
  int64_t stride = 0;

  /// Returns the memory of the first `rows` rows and `columns` columns of a matrix, one of whose strides is 1.
  template <class Element>
  static Upcoming of(StridedOf<Element> matrix, int64_t rows, int64_t columns) {
    constexpr int64_t kSize = sizeof(Element);
    return matrix.column_stride == 1 ? Upcoming{matrix.data, rows, columns * kSize, matrix.row_stride * kSize}
                                     : Upcoming{matrix.data, columns, rows * kSize, matrix.column_stride * kSize};
  }
  /// Returns one of `parts` nearly equal shares of the runs.
  Upcoming share(int64_t part, int64_t parts) const {
    const int64_t first = runs * part / parts;
    return {static_cast<const char*>(data) + first * stride, runs * (part + 1) / parts - first, bytes, stride};
  }
};

/// The next parts of a product's two operands. A product prefetches them a few lines at a time while it multiplies, so
/// that packing them need not wait for memory. In one burst, the prefetches would stall the product instead.
using Lookahead = std::array<Upcoming, 2>;

/// The destination of a matrix product: `data = product + addend`. `addend` may be null.
struct Result {
  float* data;
  int64_t stride;
  const float* addend = nullptr;
  int64_t addend_stride = 0;  ///< Zero for a bias, which is the same in every row.

  /// Returns a destination that accumulates: `data += product`.
  Result adding() const { return {data, stride, data, stride}; }
  Result from(int64_t row, int64_t column) const {
    return {data + row * stride + column, stride, addend == nullptr ? nullptr : addend + row * addend_stride + column,
            addend_stride};
  }
};

/// A view of a bfloat16 matrix that has been packed into panels for good. Each 32-bit word holds two columns that are
/// one vector apart, so a shift and a mask turn a vector of words into two vectors of float32.
struct PairedPanels {
  const uint32_t* words;
  int64_t panel_stride;  ///< The number of words in a panel.
};

/// Matrix products whose right-hand operand is packed into panels. A panel is a strip of columns, a few vectors wide,
/// that is packed once and used many times.
struct PanelKernels {
  int64_t width;  ///< The number of columns in a panel.
  int64_t lanes;  ///< The number of columns in a vector.

  /// Packs `b` [depth, columns], one of whose strides must be 1. Each panel takes `depth` rows of the full `width`.
  void (*pack)(Strided b, int64_t depth, int64_t columns, float* panels);
  /// These two do the same for a matrix that is stored in fewer bits, which they convert to float32.
  void (*pack_bf16)(StridedOf<hwy::bfloat16_t> b, int64_t depth, int64_t columns, float* panels);
  void (*pack_int8)(StridedOf<int8_t> b, int64_t depth, int64_t columns, float* panels);
  /// Converts `depth` rows and `columns` columns of `b` to float32 panels.
  void (*widen)(PairedPanels b, int64_t depth, int64_t columns, float* panels);
  /// Does the same for the transpose of `b`, whose shape is [depth, columns].
  void (*widen_transposed)(PairedPanels b, int64_t depth, int64_t columns, float* panels);
  /// Computes c = a · b as `multiply` does, and converts `b` in registers. That is faster if `a` has few rows.
  void (*multiply_paired)(Strided a, int64_t rows, int64_t depth, PairedPanels b, int64_t columns, Result c);
  /// Computes c = a · panels, where `a` is [rows, depth] and `c` is [rows, columns].
  void (*multiply)(Strided a, int64_t rows, int64_t depth, const float* panels, int64_t columns, Result c,
                   const Lookahead& next);
  /// Copies a column-major matrix (row stride 1) into row-major order. Each row of `to` is written as a whole number of
  /// vectors.
  void (*to_row_major)(Strided from, int64_t rows, int64_t columns, float* to, int64_t stride);
};

const PanelKernels& panel_kernels();

}  // namespace stoker::kernels::simd
