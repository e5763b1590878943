#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/row_mask.h"

namespace stoker::kernels {

/// A dropout mask. It is a function of `keys` alone, and is the same on every device; see `RowMask`. Only flash
/// attention draws a mask of its own, from a seed that is made of the keys.
struct Dropout {
  double rate = 0;
  at::Tensor keys;  ///< int64 [T] on the CPU, with 32 random bits for each row. It is not needed if the rate is 0.

  /// Returns the dropout for a rank whose first column is column number `first` of the whole matrix.
  Dropout from_column(int64_t first) const {
    if (rate == 0 || first == 0) return *this;
    return {rate, (keys + int64_t{RowMask().from_column(first).key}) & int64_t{0xffffffff}};
  }
  /// Returns the dropout for a rank whose first attention head is head number `first` of the whole layer.
  Dropout from_head(int64_t first) const { return from_column(first * RowMask::kColumnsOfAHead); }
};

}  // namespace stoker::kernels
