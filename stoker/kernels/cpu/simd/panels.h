#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

struct Strided {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Matrix products whose right-hand side is a panel: a few vectors wide, and packed once for many uses.
struct PanelKernels {
  int64_t width;

  /// `b` is `depth` × `width`, with one of its strides 1. `panel` has room for `depth` rows of the full width.
  void (*pack)(Strided b, int64_t depth, int64_t width, float* panel);
  /// c += a · panel, where `a` is `rows` × `depth`.
  void (*multiply)(Strided a, int64_t rows, int64_t depth, const float* panel, int64_t width, float* c,
                   int64_t c_stride);
};

const PanelKernels& panel_kernels();

}  // namespace stoker::kernels::simd
