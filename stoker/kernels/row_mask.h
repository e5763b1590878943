#pragma once

#include <array>
#include <cstdint>

namespace stoker::kernels {

/// The dropout mask of one row. It is a function of the row's key and the column, so a mask is never stored.
///
/// With h = key + column · kStride, mixed by `h ^= h >> 16; h *= kMixers[0]; h ^= h >> 15; h *= kMixers[1]` in 32 bits,
/// an element is kept if the top 24 bits of h are at least `threshold`.
struct RowMask {
  static constexpr uint32_t kStride = 0x9e3779b9;
  static constexpr std::array<uint32_t, 2> kMixers{0x7feb352d, 0x846ca68b};
  /// An attention head's columns start at a multiple of this.
  static constexpr uint32_t kColumnsOfAHead = 1 << 16;

  uint32_t key = 0;
  int32_t threshold = 0;
  float scale = 1;  ///< The factor for the elements that are kept.

  static constexpr RowMask at_rate(double rate, uint32_t key = 0) {
    return {key, static_cast<int32_t>(rate * (1 << 24)), static_cast<float>(1 / (1 - rate))};
  }
  /// Returns the mask of the part of the row that starts at this column.
  constexpr RowMask from_column(int64_t first) const {
    return {key + static_cast<uint32_t>(first) * kStride, threshold, scale};
  }
  constexpr RowMask for_head(int64_t head) const { return from_column(head * kColumnsOfAHead); }
};

}  // namespace stoker::kernels
