#pragma once

#include <cstdint>

namespace stoker::kernels::simd {

/// A resampling filter. For each output, it has the index of the first input, and the weights of `count` consecutive
/// inputs.
struct Taps {
  const int64_t* firsts;
  const float* weights;
  int64_t count;
};

/// Kernels for images with 1 or 3 channels. They divide where torchvision does, so the results are bit-identical.
struct PixelKernels {
  /// Converts bytes [channels, pixels] to floats [pixels, channels] from 0 to 1.
  void (*from_planes)(const uint8_t* planes, int64_t pixels, int64_t channels, float* out);
  /// Computes (x - mean) / deviation in place, on values laid out [pixels, channels].
  void (*standardize)(float* x, int64_t pixels, int64_t channels, const float* mean, const float* deviation);

  /// These two compute the first output row of a vertical filter, as a weighted sum of input rows. Bytes are scaled to
  /// the range from 0 to 1.
  void (*blend_rows)(const float* rows, int64_t stride, Taps taps, int64_t values, float* out);
  void (*blend_byte_rows)(const uint8_t* rows, int64_t stride, Taps taps, int64_t values, float* out);
  /// Applies a horizontal filter to a row of pixels with up to 4 channels. It reads up to 3 values beyond the row's
  /// end.
  void (*blend_pixels)(const float* row, int64_t channels, Taps taps, int64_t outputs, float* out);
};

const PixelKernels& pixel_kernels();

}  // namespace stoker::kernels::simd
