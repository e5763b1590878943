#pragma once

#include <cstdint>
#include <span>

#include "stoker/kernels/cpu/simd/numbers.h"

namespace stoker::kernels::simd {

/// How one row of a window slides along one row of channels-last pixels. The row includes its padding, and a pixel's
/// channels are padded to whole vectors. Steps are counted in floats.
struct Sweep {
  int64_t positions;
  int64_t position_step;
  int64_t taps;
  int64_t tap_step;
  int64_t channels;
  int64_t padded_channels;
  /// The channels in a group, a power of two of at most one vector. It is 1 for a depthwise convolution. The weights
  /// come in this many sets, and set r connects each input channel c to the output channel c XOR r.
  int64_t group_size;
  int64_t set_step;
};

/// One row of a window: the pixel under its first tap at the first position, and its weights [taps, padded_channels].
struct WindowRow {
  const float* pixels;
  const float* weights;
};

/// The passes of a convolution with narrow groups, one row at a time.
struct DepthwiseKernels {
  int64_t lanes;

  /// Copies `pixels` dense pixels to places that are `step` floats apart, and pads their channels with zeros.
  void (*spread)(Numbers from, int64_t pixels, int64_t channels, float* to, int64_t step);
  /// Writes one dense row of the output. `bias` may be null.
  void (*convolve)(const Sweep& sweep, std::span<const WindowRow> rows, const float* bias, Numbers y);
  /// Adds to the gradient [taps, padded_channels] of one row of the window. `dy` has a pixel every `dy_step` floats.
  void (*correlate)(const Sweep& sweep, const float* pixels, const float* dy, int64_t dy_step, float* dweights);
};

const DepthwiseKernels& depthwise_kernels();

}  // namespace stoker::kernels::simd
