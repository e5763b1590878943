#pragma once

#include <cstdint>

#include "stoker/kernels/update_rules.h"

namespace stoker::kernels::simd {

struct UpdateKernels {
  /// `velocity` may be null.
  void (*sgd)(float* values, const float* gradients, float* velocity, int64_t count, const SgdRule& rule);
  void (*adam)(float* values, const float* gradients, float* mean, float* square_mean, int64_t count,
               const AdamRule& rule);
  void (*adam_direction)(const float* values, const float* gradients, float* mean, float* square_mean, int64_t count,
                         const AdamRule& rule, float* direction);
  double (*sum_of_squares)(const float* x, int64_t count);
};

const UpdateKernels& update_kernels();

}  // namespace stoker::kernels::simd
