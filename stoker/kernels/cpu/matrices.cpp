// Each call is one parallel region over all of a layer's blocks, and each work item fits in a core's cache.
#include "stoker/kernels/cpu/matrices.h"

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/small_products.h"

namespace stoker::kernels::cpu {

void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows) {
  constexpr int64_t kDepth = 128;
  const simd::PanelKernels& simd = simd::panel_kernels();
  const int64_t size = blocks.size(2);
  const int64_t panels = ceil_div(size, simd.width);
  const int64_t down = rows.stride(1);
  const int64_t across = rows.stride(2);
  // A work item is one panel of a block's columns, from the diagonal down.
  parallel_dynamic(rows.device(), at::get_num_threads(), blocks.size(0) * blocks.size(1) * panels,
                   [&](int64_t /*thread*/, int64_t number) {
                     const int64_t block = number / panels;
                     const Range whole = block_of(block % blocks.size(1), size, rows.size(2));
                     const int64_t first = number % panels * simd.width;
                     const int64_t height = whole.size() - first;
                     const int64_t width = std::min(simd.width, height);
                     float* sums = floats(blocks, (block * size + first) * size + first);
                     thread_local Factor panel;
                     for (int64_t row = 0; height > 0 && row < rows.size(1); row += kDepth) {
                       const int64_t depth = std::min(kDepth, rows.size(1) - row);
                       const float* corner = floats(
                           rows, block / blocks.size(1) * rows.stride(0) + row * down + (whole.begin + first) * across);
                       panel.pack({corner, down, across}, depth, width);
                       panel.multiply({corner, across, down}, height, simd::Result{sums, size}.adding());
                     }
                   });
}

void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right) {
  const int64_t tile_height = left.defined() ? left.size(2) : 512;
  const int64_t tile_width = right.size(2);
  const int64_t tiles_down = ceil_div(matrix.size(1), tile_height);
  const int64_t tiles_across = right.size(1);
  const int64_t stride = matrix.size(2);
  // Each tile of the matrix is multiplied by only one diagonal block on each side.
  parallel_dynamic(
      matrix.device(), at::get_num_threads(), matrix.size(0) * tiles_down * tiles_across,
      [&](int64_t /*thread*/, int64_t number) {
        const int64_t band = number / tiles_across;
        const int64_t group = band / tiles_down;
        const Range rows = block_of(band % tiles_down, tile_height, matrix.size(1));
        const Range columns = block_of(number % tiles_across, tile_width, stride);
        float* tile = floats(matrix, (group * matrix.size(1) + rows.begin) * stride + columns.begin);

        Factor factor;
        thread_local Scratch result;
        factor.pack({floats(right, group * right.stride(0) + number % tiles_across * right.stride(1)), tile_width, 1},
                    columns.size(), columns.size());
        factor.multiply({tile, stride, 1}, rows.size(), result);
        if (left.defined()) {
          factor.pack(result);
          factor.multiply({floats(left, band * tile_height * tile_height), tile_height, 1}, rows.size(), result);
        }
        for (int64_t i = 0; i < rows.size(); ++i) std::copy_n(result[i], columns.size(), tile + i * stride);
      });
}

}  // namespace stoker::kernels::cpu
