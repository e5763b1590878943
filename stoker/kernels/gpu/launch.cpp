#include "stoker/kernels/gpu/launch.h"

#include <bit>

#include "stoker/kernels/checks.h"
#include "stoker/kernels/gpu/nvrtc.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::gpu {
namespace {

constexpr int64_t kPackBytes = 16;
constexpr int64_t kMostBlocksInY = 65535;

Launcher current_launcher = launch_with_nvrtc;

int pack_size(const at::Tensor& matrix, int64_t multiple = 0) {
  const int64_t whole = kPackBytes / matrix.element_size();
  return matrix.size(1) % whole == 0 && multiple % whole == 0 ? static_cast<int>(whole) : 1;
}

/// Spreads the columns over the threads, and the rows over about `blocks` blocks in all, or fewer if a thread would
/// get less than four rows.
Grid by_columns(const at::Tensor& matrix, int pack, int64_t blocks) {
  const int64_t packs = std::max<int64_t>(1, matrix.size(1) / pack);
  const int64_t across = std::min<int64_t>(cuda::kThreadsInAWarp, static_cast<int64_t>(std::bit_ceil<uint64_t>(packs)));
  const int64_t down = cuda::kThreadsInABlock / across;
  const int64_t x_blocks = ceil_div(packs, across);
  const int64_t y_blocks = std::min(ceil_div(matrix.size(0), 4 * down), std::max<int64_t>(1, blocks / x_blocks));
  return {matrix.device(), matrix.scalar_type(), pack, {across, down}, {x_blocks, y_blocks}};
}

}  // namespace

Grid Grid::elementwise(const at::Tensor& matrix, int64_t multiple) {
  return by_columns(matrix, pack_size(matrix, multiple), /*blocks=*/4096);
}

Grid Grid::for_column_sums(const at::Tensor& matrix) {
  // These all run at once on the largest GPUs. More would only make more partial sums.
  return by_columns(matrix, pack_size(matrix), /*blocks=*/512);
}

Grid Grid::warp_for_each_row(const at::Tensor& matrix) {
  Grid grid = warps(matrix.size(0), matrix);
  grid.pack = pack_size(matrix);
  return grid;
}

Grid Grid::warps(int64_t count, const at::Tensor& like) {
  constexpr int64_t kWarps = cuda::kThreadsInABlock / cuda::kThreadsInAWarp;
  const int64_t blocks = std::min(ceil_div(count, kWarps), kMostBlocksInY);
  return {like.device(), like.scalar_type(), 1, {cuda::kThreadsInAWarp, kWarps}, {1, blocks}};
}

void set_launcher(Launcher launcher) { current_launcher = launcher; }

void launch(const Grid& grid, const std::type_info& kernel, const void* arguments) {
  if (!grid.device.is_meta() && grid.blocks[1] > 0) current_launcher(grid, kernel, arguments);
}

at::Tensor dense(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const bool is_aligned = tensor.storage_offset() * tensor.element_size() % kPackBytes == 0;
  return is_aligned ? tensor.contiguous() : tensor.clone(at::MemoryFormat::Contiguous);
}

at::Tensor new_partial_sums(const at::Tensor& matrix, int64_t count) {
  return at::empty({Grid::for_column_sums(matrix).blocks[1], count * matrix.size(1)}, parameters_for(matrix));
}

void add_partial_sums(const at::Tensor& gradient, const at::Tensor& partial_sums) {
  const int64_t columns = partial_sums.size(1);
  launch(Grid::warps(columns, partial_sums), cuda::AddPartialSums{partial_sums_in(partial_sums), 1, columns, gradient});
}

void add_partial_sums(const at::Tensor& dgain, const at::Tensor& dbias, const at::Tensor& partial_sums,
                      const at::Tensor& totals) {
  const int64_t columns = partial_sums.size(1) / 2;
  launch(Grid::warps(2 * columns, partial_sums),
         cuda::AddPartialSums{partial_sums_in(partial_sums), 2, columns, dgain, dbias, totals});
}

}  // namespace stoker::kernels::gpu
