#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/kernels/cpu/simd/panels.h"

/// Winograd's F(4×4, 3×3). A tile of 6×6 input pixels and a 3×3 kernel are each transformed into 36 values, called
/// *points*. Their elementwise product is transformed into 4×4 output pixels. This takes 36 multiplications instead of
/// 144.
namespace stoker::kernels::simd {

inline constexpr int64_t kTileSide = 4;
inline constexpr int64_t kPoints = 36;

/// Some channels of a square of pixels in one channels-last image. The square may extend beyond the image; those pixels
/// read as zero and are not written.
struct Patch {
  Numbers image;
  int64_t height;
  int64_t width;
  int64_t pixel_stride;
  int64_t channels;
  int64_t top;
  int64_t left;
};

/// One row of channels for each point. Rows are padded with zeros to a whole number of vectors.
struct Points {
  float* data;
  int64_t stride;
};

struct WinogradKernels {
  int64_t width;  ///< The number of channels in a panel of the filters.
  int64_t lanes;  ///< The number of channels in a vector.

  /// Transforms a 6×6 patch of the input into points.
  void (*from_input)(const Patch& patch, Points points);
  /// Transforms points into a 4×4 patch of the output, and adds `bias`, which may be null.
  void (*to_output)(Points points, const float* bias, const Patch& patch);
  /// Transforms a 4×4 patch of the output's gradient into points. It is the transpose of `to_output`.
  void (*from_output)(const Patch& patch, Points points);

  /// Transforms a 3×3 kernel into points. `taps` has nine rows of `channels` values, `tap_stride` apart; a negative
  /// stride rotates the kernel by 180°. Each group of `width` channels goes to its own panel, and panels are
  /// `panel_stride` apart.
  void (*from_kernel)(const float* taps, int64_t tap_stride, int64_t channels, Points points, int64_t panel_stride);
  /// Transforms points into a kernel's gradient, and adds that to nine consecutive rows at `taps`. It is the transpose
  /// of `from_kernel`.
  void (*add_to_kernel)(Points points, int64_t channels, float* taps);

  /// Computes c = a · b, where `a` is [rows, depth], `b` is [depth, columns] and `c` is [rows, columns]. It computes
  /// min(`columns`, `width`) columns, rounded up to whole vectors.
  void (*multiply)(Strided a, int64_t rows, int64_t depth, const float* b, int64_t b_stride, int64_t columns, Result c,
                   const Lookahead& next);
};

const WinogradKernels& winograd_kernels();

}  // namespace stoker::kernels::simd
