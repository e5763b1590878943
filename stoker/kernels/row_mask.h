#pragma once

#include <cstdint>

namespace stoker::kernels {

/// The dropout mask of one row. It is a function of the row's key and the column, so a mask is never stored.
struct RowMask {
  static constexpr uint32_t kStride = 0x9e3779b9;
  static constexpr uint32_t kFirstMixer = 0x7feb352d;
  static constexpr uint32_t kSecondMixer = 0x846ca68b;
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

  constexpr bool keeps(int64_t column) const {
    uint32_t h = from_column(column).key;
    h = (h ^ h >> 16) * kFirstMixer;
    h = (h ^ h >> 15) * kSecondMixer;
    const auto draw = static_cast<int32_t>(h >> 8);
    return draw >= threshold;
  }
};

}  // namespace stoker::kernels
