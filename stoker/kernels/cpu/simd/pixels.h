#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// For images of 1 or 3 channels. Both divide as torchvision does, and so give the same bits.
struct PixelKernels {
  /// From a plane of bytes for each channel to interleaved values in [0, 1].
  void (*from_planes)(const uint8_t* planes, int64_t pixels, int64_t channels, float* out);
  /// (x - mean) / deviation on interleaved values, in place.
  void (*standardize)(float* x, int64_t pixels, int64_t channels, const float* mean, const float* deviation);
};

const PixelKernels& pixel_kernels();

}  // namespace stoker::kernels::simd
