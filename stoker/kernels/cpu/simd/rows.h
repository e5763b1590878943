#pragma once

#include <cstdint>

#include "stoker/kernels/activation.h"
#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/kernels/row_mask.h"

namespace stoker::kernels::simd {

/// One row of a layer norm. `normalized` is written in the forward pass and read in the backward pass.
struct NormRow {
  int64_t size;
  const float* gain;
  RowMask mask;
  Numbers normalized;
};

/// The row-wise kernels of a transformer. Each processes `size` consecutive numbers, and an output may alias an input.
struct RowKernels {
  void (*copy)(Numbers from, int64_t size, Numbers to);
  void (*add)(Numbers from, int64_t size, Numbers to);
  void (*drop)(Numbers x, int64_t size, RowMask mask, Numbers y);

  void (*activate)(Activation activation, Numbers x, int64_t size, Numbers y);
  /// `x` is the activation function's input. For ReLU it may also be the output.
  void (*activation_gradient)(Activation activation, Numbers x, Numbers dy, int64_t size, Numbers dx);

  /// Computes y = norm(dropout(x) + residual) · gain + bias, and returns 1 / standard deviation. `residual` may be
  /// null.
  float (*layer_norm)(const NormRow& row, Numbers x, Numbers residual, const float* bias, float epsilon, float* scratch,
                      Numbers y);
  /// Writes the gradient of dropout(x) + residual to `dsum`, and adds to the gradients `dgain` and `dbias`.
  void (*layer_norm_gradient)(const NormRow& row, Numbers dy, float inverse_deviation, Numbers dsum, float* dgain,
                              float* dbias);

  /// Computes x = softmax(scale · x) in place.
  void (*softmax)(float* x, int64_t size, float scale);
  /// Computes x = softmax(scale · x + bias) in place. The result is all zeros if the bias is all -∞.
  void (*biased_softmax)(float* x, const float* bias, int64_t size, float scale);
  /// The backward pass of softmax followed by dropout. On entry, `p` is the softmax's output and `gradient` is the
  /// gradient of dropout(p). On return, `p` is dropout(p) and `gradient` is the gradient of the softmax's input x.
  void (*softmax_gradient)(float* p, float* gradient, int64_t size, float scale, RowMask mask);
};

const RowKernels& row_kernels();

}  // namespace stoker::kernels::simd
