#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// Of some logits of one row.
struct RowSums {
  float peak;
  float exponentials;  ///< Both sums are over the logits less the peak.
  float logits;
  float beaten;  ///< How many the label's logit beats. Ties go to the lower class.
};

struct SoftmaxKernels {
  /// Writes the exponentials too, which may overwrite the logits. `label` may lie outside these classes.
  RowSums (*exponentiate)(const float* logits, int64_t classes, int64_t label, float own_logit, float* exponentials);
  /// `values = values · factor - shift`.
  void (*rescale)(float* values, int64_t count, float factor, float shift);
};

const SoftmaxKernels& softmax_kernels();

}  // namespace stoker::kernels::simd
