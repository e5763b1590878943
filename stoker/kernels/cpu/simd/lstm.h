#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// One step of an LSTM for one sample with `size` units. `gates` has 4 × `size` values, in PyTorch's order: input,
/// forget, cell and output.
struct LstmKernels {
  /// Applies the gates' activation functions in place, and writes the next cell and hidden state.
  void (*step)(int64_t size, float* gates, const float* previous_cell, float* cell, float* hidden);
  /// Writes the gradient of the gates before their activation functions. `dcell` enters as the gradient of `cell`, and
  /// leaves as that of `previous_cell`.
  void (*step_gradient)(int64_t size, const float* gates, const float* previous_cell, const float* cell,
                        const float* dhidden, float* dcell, float* dgates);
};

const LstmKernels& lstm_kernels();

}  // namespace stoker::kernels::simd
