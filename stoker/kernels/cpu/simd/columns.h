#pragma once

#include <cstdint>

#include "stoker/kernels/activation.h"
#include "stoker/kernels/cpu/simd/numbers.h"

namespace stoker::kernels::simd {

/// A dense, row-major matrix. Every other matrix in the same call has the same shape.
struct Matrix {
  Numbers data;
  int64_t rows;
  int64_t columns;
};

/// The affine function `(x - centre) · slope + shift`. Each array has one value for every column.
struct Line {
  const float* centre;
  const float* slope;
  const float* shift;
};

/// Describes the gradient g that reaches a norm through its activation function, whose output has the `gradient`. With
/// a residual, the function is ReLU and its mask is read from `output`. Without one, `output` is null, and the
/// function's input is recomputed from x, `scale` and `bias`, which saves reading a tensor.
struct Upstream {
  Activation activation;
  Numbers gradient;
  Numbers output;
  const float* scale;
  const float* bias;
};

/// The passes of batch norm and group norm. Every sum runs over the rows, and has one value for each column.
struct ColumnKernels {
  /// Computes Σ x and Σ x².
  void (*moments)(Matrix x, double* sum, double* square_sum);
  /// Computes y = activation(line(x) + residual). `residual` may be null.
  void (*normalize)(Matrix x, Line line, Numbers residual, Activation activation, Numbers y);
  /// Computes Σ g and Σ g · (x - mean). It also writes g to `gated`, unless that is null.
  void (*sum_gradients)(Matrix x, Upstream upstream, const float* mean, double* sum, double* product_sum,
                        Numbers gated);
  /// Computes dx = g · scale + line(x), where the centre of `line` is the mean.
  void (*input_gradient)(Matrix x, Upstream upstream, Line line, Numbers dx);
};

const ColumnKernels& column_kernels();

}  // namespace stoker::kernels::simd
