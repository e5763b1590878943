#pragma once

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/simd/rows.h"

namespace stoker::kernels::cpu {

/// The sums down the columns of a dense matrix, in float32: a bias's gradient. `prepare(offset)` may first write each
/// row, which is then still in the cache.
template <class Prepare>
at::Tensor column_sums(const at::Tensor& matrix, const Prepare& prepare) {
  const int64_t columns = matrix.size(1);
  // Fixed, so that the sums do not depend on the threads.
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

/// The same for the channels of channels-last images.
inline at::Tensor channel_sums(const at::Tensor& images) {
  return column_sums(images, [](int64_t /*offset*/) {});
}

}  // namespace stoker::kernels::cpu
