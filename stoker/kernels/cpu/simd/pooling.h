#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/kernels/window.h"

namespace stoker::kernels::simd {

/// The shape of one sample's feature map.
struct MapShape {
  int64_t channels;
  int64_t height;
  int64_t width;
};

/// Pooling kernels. Each processes one channels-last sample, and `shape` is the shape of the input x.
struct PoolingKernels {
  /// Computes a max-pool, and stores in `choices` the position of each maximum in its window. The first one wins a tie.
  void (*max)(Numbers x, MapShape shape, Window window, Numbers y, uint8_t* choices);
  void (*max_gradient)(Numbers dy, const uint8_t* choices, MapShape shape, Window window, Numbers dx);
  void (*average)(Numbers x, MapShape shape, Numbers y);

  /// Multiplies each channel by its entry in `scales`.
  void (*scale)(Numbers x, const float* scales, MapShape shape, Numbers y);
  void (*scale_gradient)(Numbers x, const float* scales, Numbers dy, MapShape shape, Numbers dx, float* dscales);
};

const PoolingKernels& pooling_kernels();

}  // namespace stoker::kernels::simd
