#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

struct RowScore {
  float loss;
  float plain_loss;  ///< Without smoothing.
  int64_t rank;
};

struct SoftmaxKernels {
  /// Scores one row of logits and writes the loss's gradient, which may overwrite them.
  RowScore (*cross_entropy)(const float* logits, int64_t classes, int64_t label, float smoothing, float* gradient);
};

const SoftmaxKernels& softmax_kernels();

}  // namespace stoker::kernels::simd
