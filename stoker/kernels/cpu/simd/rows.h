#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/kernels/row_mask.h"

namespace stoker::kernels::simd {

/// One row of a layer norm. `normalized` is written in the forward pass and read in the backward one.
struct NormRow {
  int64_t size;
  const float* gain;
  RowMask mask;
  Numbers normalized;
};

/// The passes of a transformer, each over `size` consecutive numbers. A result may overwrite an input.
struct RowKernels {
  void (*copy)(Numbers from, int64_t size, Numbers to);
  void (*add)(Numbers from, int64_t size, Numbers to);
  void (*drop)(Numbers x, int64_t size, RowMask mask, Numbers y);

  void (*gelu)(Numbers x, int64_t size, Numbers y);
  void (*gelu_gradient)(Numbers x, Numbers dy, int64_t size, Numbers dx);
  void (*relu_gradient)(Numbers y, Numbers dy, int64_t size, Numbers dx);

  /// y = norm(drop(x) + residual) · gain + bias. Returns the inverse deviation. `residual` may be null.
  float (*layer_norm)(const NormRow& row, Numbers x, Numbers residual, const float* bias, float epsilon, float* scratch,
                      Numbers y);
  /// Writes the gradient of the sum, and adds to those of the gain and the bias.
  void (*layer_norm_gradient)(const NormRow& row, Numbers dy, float inverse_deviation, Numbers dsum, float* dgain,
                              float* dbias);

  /// x = softmax(scale · x).
  void (*softmax)(float* x, int64_t size, float scale);
  /// Takes p, a softmax's result, and the gradient of drop(p). Leaves drop(p), and the gradient of the softmax's x.
  void (*softmax_gradient)(float* p, float* gradient, int64_t size, float scale, RowMask mask);
};

const RowKernels& row_kernels();

}  // namespace stoker::kernels::simd
