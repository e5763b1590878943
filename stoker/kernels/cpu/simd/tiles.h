#pragma once

#include <cstdint>
#include <span>

#include "stoker/kernels/cpu/simd/numbers.h"

namespace stoker::kernels::simd {

/// The feature maps of one sample for each vector lane, laid out [row][column][channel][sample]. They are surrounded by
/// a border of zeros, so that loops need no bounds checks.
struct Tile {
  float* origin;  ///< Row 0, column 0.
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t border;
  int64_t row_stride;  ///< In floats.
};

/// Consecutive channels-last samples, at most one for each lane.
struct Samples {
  Numbers data;
  int64_t count;
};

/// The weights of a convolution with a square kernel.
struct Filter {
  const float* taps;  ///< [row][column][input channel][output channel]
  const float* bias;  ///< May be null.
  int64_t size;
  int64_t padding;
};

/// The value in `choices` when none of a pool's four pixels was selected, because ReLU set them all to zero.
inline constexpr uint8_t kNoChoice = 4;

/// The input window that a pool's output came from, as the offset of its top left corner, and that output's gradient.
struct SelectedWindow {
  int64_t corner;
  float gradient;
};

/// Convolution kernels that vectorise over samples, for layers with few channels.
struct TileKernels {
  int64_t lanes;

  /// Transposes samples into a tile. The lanes without a sample and the border are set to zero.
  void (*load)(Samples samples, const Tile& tile);
  void (*store)(const Tile& tile, Samples samples);

  /// Computes a convolution with stride 1. `in` must have a border. If `choices` is not null, ReLU and a 2×2 max-pool
  /// follow, and `choices` receives one byte for each output that tells `unpool` which pixel it came from.
  void (*correlate)(const Tile& in, const Filter& filter, const Tile& out, uint8_t* choices);
  /// The backward pass of ReLU and the max-pool: sends each gradient in `pooled` to the pixel that was selected.
  void (*unpool)(const Tile& pooled, const uint8_t* choices, const Tile& out);

  /// Adds a convolution's weight gradient to `sums`, which is laid out like `Filter::taps` with one vector for each
  /// weight. The border of `x` must be at least as wide as the padding.
  void (*add_products)(const Tile& x, const Tile& dy, int64_t size, int64_t padding, float* sums);
  /// Adds all pixels to `sums`, which has a vector for each channel.
  void (*add_pixels)(const Tile& tile, float* sums);
  /// Writes the sum of the lanes of each of `count` vectors to `sums`.
  void (*sum_lanes)(const float* vectors, int64_t count, float* sums);

  /// Adds each selected window of `image`, multiplied by its gradient, to `sums`. A window consists of the vectors at
  /// `offsets` from its corner. Returns the sum of the gradients.
  float (*add_windows)(const float* image, std::span<const int64_t> offsets, std::span<const SelectedWindow> selected,
                       float* sums);
};

const TileKernels& tile_kernels();

}  // namespace stoker::kernels::simd
