#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"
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
  void (*max)(Numbers x, MapShape shape, Window window, Numbers y, uint8_t* choices);
  void (*max_gradient)(Numbers dy, const uint8_t* choices, MapShape shape, Window window, Numbers dx);
  void (*average)(Numbers x, MapShape shape, Numbers y);
  void (*average_gradient)(Numbers dy, MapShape shape, Numbers dx);
};

const PoolingKernels& pooling_kernels();

}  // namespace stoker::kernels::simd
