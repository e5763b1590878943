#pragma once

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/simd/rows.h"

namespace stoker::kernels::cpu {

/// Returns the column sums of a dense [rows, columns] matrix as float32 [columns], such as the gradient of a bias.
/// `prepare(offset)` is called before each row is added and may write that row, which is then still in the cache.
template <class Prepare>
at::Tensor column_sums(const at::Tensor& matrix, const Prepare& prepare) {
  const int64_t columns = matrix.size(1);
  // The chunk size is fixed, so that the sums do not depend on the number of threads.
  const int64_t chunk_size = columns * 64;
  const at::Tensor partial = matrix.new_empty({ceil_div(matrix.numel(), chunk_size), columns}, at::kFloat);
  compute(matrix.device(), partial.size(0), chunk_size, [&, &simd = simd::row_kernels()](int64_t chunk) {
    const simd::Numbers sums = numbers(partial, chunk * columns);
    const simd::Numbers rows = numbers(matrix);
    const int64_t end = std::min((chunk + 1) * chunk_size, matrix.numel());
    sums.clear(columns);
    for (int64_t offset = chunk * chunk_size; offset < end; offset += columns) {
      prepare(offset);
      simd.add(rows + offset, columns, sums);
    }
  });
  return partial.sum(0);
}

/// Returns the sum of each channel of channels-last images [N, C, H, W], as float32 [C].
inline at::Tensor channel_sums(const at::Tensor& images) {
  return column_sums(images, [](int64_t /*offset*/) {});
}

}  // namespace stoker::kernels::cpu
