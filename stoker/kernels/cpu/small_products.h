#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/simd/panels.h"
#include "stoker/runtime/threads.h"

/// Single-threaded matrix products on operands that fit in a core's cache. Each element of a result is summed in a
/// fixed order that does not depend on the other rows and columns.
namespace stoker::kernels::cpu {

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
};

/// The right-hand operand of matrix products, which is packed into panels once and then used many times.
class Factor {
 public:
  /// Packs `b`, which is [depth, width].
  void pack(simd::Strided b, int64_t depth, int64_t width) {
    simd::panel_kernels().pack(b, depth, width, reshape(depth, width));
  }
  void pack(simd::StridedOf<hwy::bfloat16_t> b, int64_t depth, int64_t width) {
    simd::panel_kernels().pack_bf16(b, depth, width, reshape(depth, width));
  }
  void pack(simd::StridedOf<int8_t> b, int64_t depth, int64_t width) {
    simd::panel_kernels().pack_int8(b, depth, width, reshape(depth, width));
  }
  void pack(PackedView b, int64_t depth, int64_t width) {
    const simd::PanelKernels& simd = simd::panel_kernels();
    (b.is_transposed ? simd.widen_transposed : simd.widen)(b.panels, depth, width, reshape(depth, width));
  }
  void pack(Scratch& b) { pack(b.from(0), b.rows(), b.columns()); }
  void pack_transposed(Scratch& b) { pack(b.transposed(), b.columns(), b.rows()); }

  /// Computes c = a · this, where `a` is [rows, depth] and `c` is [rows, width].
  void multiply(simd::Strided a, int64_t rows, simd::Result c) const {
    simd_->multiply(a, rows, depth_, panels_[0], width_, c);
  }
  void multiply(simd::Strided a, int64_t rows, Scratch& c) const {
    c.reshape(rows, width_);
    multiply(a, rows, {c[0], width_});
  }
  /// Computes c += a · this, where `a` is [rows, depth] and `c` is a dense [rows, width].
  void add_product(simd::Strided a, int64_t rows, float* c) const {
    const simd::Result dense{c, width_};
    multiply(a, rows, dense.adding());
  }
  /// Computes c = a · this one panel at a time, which suits an `a` of few rows and a factor that outgrows the cache.
  void multiply_by_panels(simd::Strided a, int64_t rows, simd::Result c) const {
    for (int64_t first = 0; first < width_; first += simd_->width)
      simd_->multiply(a, rows, depth_, panels_[first / simd_->width], std::min(simd_->width, width_ - first),
                      c.from(0, first));
  }
  /// Computes c = a · this for only some `columns`, the first of which must start a panel.
  void multiply(simd::Strided a, int64_t rows, Range columns, Scratch& c) const {
    c.reshape(rows, columns.size());
    simd_->multiply(a, rows, depth_, panels_[columns.begin / simd_->width], columns.size(), {c[0], columns.size()});
  }
  /// Computes c += a · this for only some of this factor's rows, `depths`, and an `a` that has only those columns.
  void add_product(simd::Strided a, int64_t rows, Range depths, float* c) const {
    const simd::Result dense{c, width_};
    for (int64_t first = 0; first < width_; first += simd_->width) {
      simd_->multiply(a, rows, depths.size(), panels_[first / simd_->width] + depths.begin * simd_->width,
                      std::min(simd_->width, width_ - first), dense.from(0, first).adding());
    }
  }

 private:
  float* reshape(int64_t depth, int64_t width) {
    simd_ = &simd::panel_kernels();
    depth_ = depth;
    width_ = width;
    panels_.reshape(ceil_div(width, simd_->width), simd_->width * depth);
    return panels_[0];
  }

  const simd::PanelKernels* simd_ = nullptr;
  int64_t depth_ = 0;
  int64_t width_ = 0;
  Scratch panels_;
};

}  // namespace stoker::kernels::cpu
