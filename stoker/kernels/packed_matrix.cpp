#include "stoker/kernels/packed_matrix.h"

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/simd/panels.h"

namespace stoker::kernels {

PackedMatrix::PackedMatrix(const at::Tensor& matrix) : rows_(matrix.size(0)) {
  const simd::PanelKernels& simd = simd::panel_kernels();
  const int64_t count = ceil_div(rows_, simd.width);
  const at::Tensor padded = at::constant_pad_nd(matrix, {0, 0, 0, count * simd.width - rows_});
  panels_ = padded.view({count, -1, 2, simd.lanes, matrix.size(1)}).permute({0, 4, 1, 3, 2}).contiguous();
}

at::Tensor PackedMatrix::unpacked() const {
  return panels_.permute({0, 2, 4, 3, 1}).reshape({-1, panels_.size(1)}).narrow(0, 0, rows_).contiguous();
}

}  // namespace stoker::kernels
