#pragma once

#include <cstdint>

#include "stoker/kernels/update_rules.h"

namespace stoker::kernels::simd {

/// Optimizer updates on `count` consecutive float32 elements.
struct UpdateKernels {
  /// Applies one SGD update. `velocity` may be null.
  void (*sgd)(float* values, const float* gradients, float* velocity, int64_t count, const SgdRule& rule);
  void (*adam)(float* values, const float* gradients, float* mean, float* square_mean, int64_t count,
               const AdamRule& rule);
  /// Updates Adam's moments, and writes the update's direction to `direction` instead of changing `values`.
  void (*adam_direction)(const float* values, const float* gradients, float* mean, float* square_mean, int64_t count,
                         const AdamRule& rule, float* direction);
  double (*sum_of_squares)(const float* x, int64_t count);
};

const UpdateKernels& update_kernels();

}  // namespace stoker::kernels::simd
