#pragma once

#include <cstdint>
#include <span>

#include "stoker/kernels/cpu/simd/numbers.h"

namespace stoker::kernels::simd {

/// The maps of one vector's worth of samples, laid out [row][column][channel][sample]. Around them lies a
/// border of zeros, so that loops need not look out for the edge.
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

struct Filter {
  const float* taps;  ///< [row][column][input channel][output channel]
  const float* bias;  ///< May be null.
  int64_t size;
  int64_t padding;
};

/// A choice that is none of a pool's four pixels: ReLU let nothing through.
inline constexpr uint8_t kNoChoice = 4;

/// The window of an image that a pool's output came from, and that output's gradient.
struct Winner {
  int64_t corner;
  float gradient;
};

struct TileKernels {
  int64_t lanes;

  /// Lanes without a sample become zero, as does the border.
  void (*load)(Samples samples, const Tile& tile);
  void (*store)(const Tile& tile, Samples samples);

  /// A convolution of stride 1; `in` needs a border. With `choices`, ReLU and a 2×2 max-pool follow, and each
  /// output's byte there tells `unpool` where it came from.
  void (*correlate)(const Tile& in, const Filter& filter, const Tile& out, uint8_t* choices);
  void (*unpool)(const Tile& pooled, const uint8_t* choices, const Tile& out);

  /// Adds a convolution's weight gradient to `sums`, laid out as `Filter::taps` with a vector for each.
  /// The border of `x` must cover the padding.
  void (*add_products)(const Tile& x, const Tile& dy, int64_t size, int64_t padding, float* sums);
  /// Adds all pixels to `sums`, which has a vector for each channel.
  void (*add_pixels)(const Tile& tile, float* sums);
  /// Adds up the lanes of each of `count` vectors.
  void (*sum_lanes)(const float* vectors, int64_t count, float* sums);

  /// Adds each winner's window, times its gradient, to `sums`. A window is the vectors at those offsets from its
  /// corner. Returns the sum of the gradients.
  float (*add_windows)(const float* image, std::span<const int64_t> offsets, std::span<const Winner> winners,
                       float* sums);
};

const TileKernels& tile_kernels();

}  // namespace stoker::kernels::simd
