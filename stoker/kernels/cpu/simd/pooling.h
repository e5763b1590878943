#pragma once

#include <cstdint>

#include "stoker/kernels/window.h"

namespace stoker::kernels::simd {

struct MapShape {
  int64_t channels;
  int64_t height;
  int64_t width;
};

/// Each works on one channels-last sample. `shape` is that of x.
struct PoolingKernels {
  /// Also notes which tap of the window won: the first, among equals.
  void (*max)(const float* x, MapShape shape, Window window, float* y, uint8_t* choices);
  void (*max_gradient)(const float* dy, const uint8_t* choices, MapShape shape, Window window, float* dx);
  void (*average)(const float* x, MapShape shape, float* y);
  void (*average_gradient)(const float* dy, MapShape shape, float* dx);
};

const PoolingKernels& pooling_kernels();

}  // namespace stoker::kernels::simd
