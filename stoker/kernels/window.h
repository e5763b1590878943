#pragma once

#include <cstdint>

namespace stoker::kernels {

/// How a square window slides over an image, the same way along both axes.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  /// Returns the number of positions along an axis of `extent` pixels, which is 0 if the window does not fit.
  constexpr int64_t positions(int64_t extent) const {
    const int64_t room = extent + 2 * padding - (size - 1) * dilation - 1;
    return room < 0 ? 0 : room / stride + 1;
  }
};

}  // namespace stoker::kernels
