#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/simd/int16.h"
#include "stoker/kernels/cpu/simd/panels.h"
#include "stoker/runtime/threads.h"

/// Single-threaded matrix products on operands that fit in a core's cache. Each element of a result is summed in a
/// fixed order that does not depend on the other rows and columns.
namespace stoker::kernels::cpu {

/// Returns block `number` of the blocks of `size` that cover [0, extent). The last block may be shorter.
inline Range block_of(int64_t number, int64_t size, int64_t extent) {
  return {number * size, std::min((number + 1) * size, extent)};
}

/// A small, dense, row-major float32 matrix whose memory is reused.
class Scratch {
 public:
  /// Sets the shape. The contents are undefined afterwards.
  void reshape(int64_t rows, int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    values_.resize(std::max(values_.size(), static_cast<size_t>(rows * columns)));
  }
  /// Sets the shape and fills the matrix with zeros.
  void reset(int64_t rows, int64_t columns) {
    reshape(rows, columns);
    std::fill_n(values_.data(), rows * columns, 0.0F);
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  float* operator[](int64_t row) { return values_.data() + row * columns_; }
  const float* operator[](int64_t row) const { return values_.data() + row * columns_; }
  /// Returns a view of the rows from `row` on.
  simd::Strided from(int64_t row) { return {(*this)[row], columns_, 1}; }
  simd::Strided transposed() { return {values_.data(), 1, columns_}; }

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  hwy::AlignedVector<float> values_;
};

/// A view of a matrix that is already packed, or of its transpose.
struct PackedView {
  simd::PairedPanels panels;
  bool is_transposed = false;

  /// Returns the view that starts at (row, column). A panel must start there.
  PackedView from(int64_t row, int64_t column) const {
    if (is_transposed) std::swap(row, column);
    const int64_t width = simd::panel_kernels().width;
    return {{panels.words + column / width * panels.panel_stride + row * width / 2, panels.panel_stride},
            is_transposed};
  }
  /// Returns the memory of the first `rows` rows and `columns` columns.
  simd::Upcoming memory(int64_t rows, int64_t columns) const {
    if (is_transposed) std::swap(rows, columns);
    const int64_t width = simd::panel_kernels().width;
    return {panels.words, ceil_div(columns, width), 2 * rows * width, 4 * panels.panel_stride};
  }
};

/// How a product of float32 matrices is computed.
enum class Arithmetic : uint8_t { kFloat32, kInt16 };

/// Returns the arithmetic that the calling thread's policy gives a product whose right-hand operand is [depth, width].
/// Rounding a small operand to integers would cost more than it saves, so such a product stays in float32.
Arithmetic arithmetic_for(int64_t depth, int64_t width);

/// Returns the int16 kernels for this CPU.
const simd::Int16Kernels& int16_kernels();

/// The right-hand operand of matrix products, which is packed into panels once and then used many times.
class Factor {
 public:
  /// Sets the arithmetic of the matrices that are packed from now on. It is float32 at first.
  void use(Arithmetic arithmetic) { int16_ = arithmetic == Arithmetic::kInt16 ? &int16_kernels() : nullptr; }

  /// Packs `b`, which is [depth, width].
  void pack(simd::Strided b, int64_t depth, int64_t width);
  void pack(simd::StridedOf<hwy::bfloat16_t> b, int64_t depth, int64_t width);
  void pack(simd::StridedOf<int8_t> b, int64_t depth, int64_t width);
  void pack(PackedView b, int64_t depth, int64_t width);
  void pack(Scratch& b) { pack(b.from(0), b.rows(), b.columns()); }
  void pack_transposed(Scratch& b) { pack(b.transposed(), b.columns(), b.rows()); }

  /// Computes c = a · this, where `a` is [rows, depth] and `c` is [rows, width].
  void multiply(simd::Strided a, int64_t rows, simd::Result c, const simd::Lookahead& next = {}) const {
    multiply(a, rows, {0, depth_}, {0, width_}, c, next);
  }
  void multiply(simd::Strided a, int64_t rows, Scratch& c) const { multiply(a, rows, {0, width_}, c); }
  /// Computes c = a · this for only some `columns`, the first of which must start a panel.
  void multiply(simd::Strided a, int64_t rows, Range columns, Scratch& c, const simd::Lookahead& next = {}) const {
    c.reshape(rows, columns.size());
    multiply(a, rows, {0, depth_}, columns, {c[0], columns.size()}, next);
  }
  /// Computes c = a · this one panel at a time, which suits an `a` of few rows and a factor that outgrows the cache.
  void multiply_by_panels(simd::Strided a, int64_t rows, simd::Result c) const {
    for (int64_t first = 0; first < width_; first += simd_->width)
      multiply(a, rows, {0, depth_}, {first, std::min(first + simd_->width, width_)}, c.from(0, first));
  }

  /// Computes c += a · this, where `a` is [rows, depth] and `c` is a dense [rows, width].
  void add_product(simd::Strided a, int64_t rows, float* c, const simd::Lookahead& next = {}) const {
    add_product(a, rows, {0, depth_}, c, next);
  }
  /// Computes c += a · this for only some of this factor's rows, `depths`, and an `a` that has only those columns. The
  /// first of them must be even.
  void add_product(simd::Strided a, int64_t rows, Range depths, float* c, const simd::Lookahead& next = {}) const {
    const simd::Result dense{c, width_};
    multiply(a, rows, depths, {0, width_}, dense.adding(), next);
  }

 private:
  template <class View, class Convert>
  void pack_with(View b, int64_t depth, int64_t width, Convert convert);
  void multiply(simd::Strided a, int64_t rows, Range depths, Range columns, simd::Result c,
                const simd::Lookahead& next = {}) const;
  /// Returns the integers from (row, column) to the end of that row's block.
  simd::Int16Panels integers_from(int64_t row, int64_t column) const;

  const simd::PanelKernels* simd_ = nullptr;
  const simd::Int16Kernels* int16_ = nullptr;
  int64_t depth_ = 0;
  int64_t width_ = 0;
  Scratch panels_;  // In int16, it holds only the panel that is being rounded.
  mutable hwy::AlignedVector<int32_t> words_;
  mutable Scratch scales_;  // One row for each block.
};

}  // namespace stoker::kernels::cpu
