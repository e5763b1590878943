#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// A filter: for each output, the first input that it takes, and the weights of `count` consecutive ones.
struct Taps {
  const int64_t* firsts;
  const float* weights;
  int64_t count;
};

/// For images of 1 or 3 channels. They divide as torchvision does, and so give the same bits.
struct PixelKernels {
  /// From a plane of bytes for each channel to interleaved values in [0, 1].
  void (*from_planes)(const uint8_t* planes, int64_t pixels, int64_t channels, float* out);
  /// (x - mean) / deviation on interleaved values, in place.
  void (*standardize)(float* x, int64_t pixels, int64_t channels, const float* mean, const float* deviation);

  /// A filter's first output, where each input is a row. Bytes are scaled to [0, 1].
  void (*blend_rows)(const float* rows, int64_t stride, Taps taps, int64_t values, float* out);
  void (*blend_byte_rows)(const uint8_t* rows, int64_t stride, Taps taps, int64_t values, float* out);
  /// All its outputs, where each input is a pixel of up to 4 channels. It reads 3 values beyond the row.
  void (*blend_pixels)(const float* row, int64_t channels, Taps taps, int64_t outputs, float* out);
};

const PixelKernels& pixel_kernels();

}  // namespace stoker::kernels::simd
