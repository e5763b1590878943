#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/kernels/cpu/simd/panels.h"

/// Winograd's F(4×4, 3×3). A tile of 6×6 input pixels and a 3×3 kernel are each turned into 36 *points*. Their
/// products, point by point, turn into 4×4 output pixels: 36 multiplications instead of 144.
namespace stoker::kernels::simd {

inline constexpr int64_t kTileSide = 4;
inline constexpr int64_t kPoints = 36;

/// Some channels of a square of pixels in one channels-last image. It may reach beyond the image, where pixels read
/// as zero and are not written.
struct Patch {
  Numbers image;
  int64_t height;
  int64_t width;
  int64_t pixel_stride;
  int64_t channels;
  int64_t top;
  int64_t left;
};

/// A row of channels for each point. Rows are filled up with zeros to a multiple of `WinogradKernels::width`.
struct Points {
  float* data;
  int64_t stride;
};

struct WinogradKernels {
  int64_t width;

  void (*from_input)(const Patch& patch, Points points);
  /// `bias` may be null.
  void (*to_output)(Points points, const float* bias, const Patch& patch);
  /// The transpose of `to_output`.
  void (*from_output)(const Patch& patch, Points points);

  /// Nine rows of `channels`, `tap_stride` apart, which is negative to turn the kernel round. Each `width` channels go
  /// to another panel, `panel_stride` further on.
  void (*from_kernel)(const float* taps, int64_t tap_stride, int64_t channels, Points points, int64_t panel_stride);
  /// Its transpose, which adds to consecutive taps.
  void (*add_to_kernel)(Points points, int64_t channels, float* taps);

  /// c = a · b, where `a` is `rows` × `depth` and the other two are `width` wide.
  void (*multiply)(Strided a, int64_t rows, int64_t depth, const float* b, int64_t b_stride, Result c);
};

const WinogradKernels& winograd_kernels();

}  // namespace stoker::kernels::simd
