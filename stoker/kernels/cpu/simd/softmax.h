#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// The softmax statistics of some of the logits of one row.
struct RowSums {
  float peak;          ///< The largest logit.
  float exponentials;  ///< Σ exp(logit - peak).
  float logits;        ///< Σ (logit - peak).
  float beaten;        ///< How many classes rank below the label. In a tie, the lower class index ranks higher.
};

struct SoftmaxKernels {
  /// Returns the statistics of `classes` logits, and writes exp(logit - peak) to `exponentials`, which may alias
  /// `logits`. `own_logit` is the logit of `label`, which may be outside this range of classes.
  RowSums (*exponentiate)(const float* logits, int64_t classes, int64_t label, float own_logit, float* exponentials);
  /// Computes `values = values · factor - shift`.
  void (*rescale)(float* values, int64_t count, float factor, float shift);
};

const SoftmaxKernels& softmax_kernels();

}  // namespace stoker::kernels::simd
