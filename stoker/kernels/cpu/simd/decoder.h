#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"

namespace stoker::kernels::simd {

/// `count` rows of `size` numbers each, which start `stride` numbers apart.
struct Rows {
  Numbers first;
  int64_t count;
  int64_t size;
  int64_t stride;
};

/// The row-wise kernels of a decoder-only language model; see `kernels/decoder_ops.h`.
struct DecoderKernels {
  /// Computes y = x · gain / rms(x), and returns 1 / rms(x).
  float (*rms_norm)(Numbers x, const float* gain, int64_t size, float epsilon, Numbers y);
  /// Writes the gradient of that x, and adds to `dgain` unless that is null.
  void (*rms_norm_gradient)(Numbers x, const float* gain, int64_t size, float inverse_rms, Numbers dy, Numbers dx,
                            float* dgain);

  /// Turns one head of 2 · `half` features by `angles`, which are cosines and then sines. A `direction` of -1 turns it
  /// back.
  void (*rotate)(Numbers x, const float* angles, int64_t half, float direction, Numbers y);

  /// `x` has `size` gates and then as many values, and so has `dx`.
  void (*swiglu)(Numbers x, int64_t size, Numbers y);
  void (*swiglu_gradient)(Numbers x, Numbers dy, int64_t size, Numbers dx);

  /// Computes out[i] = x · rows[i].
  void (*dot_products)(const float* x, const Rows& rows, float* out);
  /// Computes out = Σ_i weights[i] · rows[i].
  void (*weighted_sum)(const float* weights, const Rows& rows, Numbers out);
};

const DecoderKernels& decoder_kernels();

}  // namespace stoker::kernels::simd
