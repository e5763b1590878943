#pragma once

#include <ATen/core/Tensor.h>

namespace stoker::kernels {

/// A bfloat16 matrix [out, in] in the order in which the CPU's matrix product reads it; see `simd::PairedPanels`. The
/// order depends on the instruction set, so it is never saved.
class PackedMatrix {
 public:
  explicit PackedMatrix(const at::Tensor& matrix);

  /// Returns the matrix in row-major order.
  at::Tensor unpacked() const;
  /// Returns bfloat16 [panels, in, pairs of vectors, lanes, 2]. The last panel is padded with zeros.
  const at::Tensor& panels() const { return panels_; }

 private:
  at::Tensor panels_;
  int64_t rows_;
};

}  // namespace stoker::kernels
