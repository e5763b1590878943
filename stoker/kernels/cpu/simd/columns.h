#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"

namespace stoker::kernels::simd {

/// Row-major and dense. Every other matrix in a call has the same shape.
struct Matrix {
  Numbers data;
  int64_t rows;
  int64_t columns;
};

/// `(x - centre) · slope + shift`, with a value of each for every column.
struct Line {
  const float* centre;
  const float* slope;
  const float* shift;
};

/// The gradient g that reaches a norm: `gradient`, but zero where a ReLU's output is. With a residual, that takes the
/// `output` itself. Without one it follows from x and the norm's `bias`, which spares reading it. Else both are null.
struct Upstream {
  Numbers gradient;
  Numbers output;
  const float* scale;
  const float* bias;
};

/// The passes of a normalisation. Sums run down the columns.
struct ColumnKernels {
  /// Σ x and Σ x².
  void (*moments)(Matrix x, double* sum, double* square_sum);
  /// y = line(x) + residual, then ReLU if asked. `residual` may be null.
  void (*normalize)(Matrix x, Line line, Numbers residual, bool relu, Numbers y);
  /// Σ g and Σ g · (x - mean). Writes g to `gated` unless that is null.
  void (*sum_gradients)(Matrix x, Upstream upstream, const float* mean, double* sum, double* product_sum,
                        Numbers gated);
  /// dx = g · scale + line(x), where the line's centre is the mean.
  void (*input_gradient)(Matrix x, Upstream upstream, Line line, Numbers dx);
};

const ColumnKernels& column_kernels();

}  // namespace stoker::kernels::simd
