#include "stoker/kernels/matrices.h"

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/dispatch.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels {
namespace {

/// Checks that `blocks` cover axis `axis` of `x`, which is [G, ·, ·].
void expect_blocks(std::string_view op, const at::Tensor& blocks, const at::Tensor& x, int64_t axis) {
  if (!blocks.defined()) return;
  if (x.dim() != 3 || !blocks.is_contiguous())
    throw Error("{}: it takes contiguous blocks, and [G, rows, columns]", op);
  const int64_t size = blocks.size(-1);
  expect(op, "the blocks", blocks, {x.size(0), ceil_div(x.size(axis), size), size, size}, x.options());
}

}  // namespace

void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows) {
  expect_blocks("add_gram_blocks", blocks, rows, 2);
  kernels_for(rows).add_gram_blocks(blocks, rows);
}

void add_patch_gram_blocks(const at::Tensor& blocks, const at::Tensor& images, Window window) {
  const int64_t most_elements = int64_t{1} << (images.is_cpu() ? 19 : 25);
  const int64_t height = window.positions(images.size(2));
  const int64_t width = window.positions(images.size(3));
  const int64_t columns = images.size(1) * window.size * window.size;
  for (const at::Tensor& some : images.split(std::max<int64_t>(1, most_elements / (height * width * columns)))) {
    const at::Tensor x =
        at::constant_pad_nd(some.to(blocks.dtype()).contiguous(), std::vector(4, window.padding)).contiguous();
    const at::Tensor patches = x.as_strided({x.size(1), window.size, window.size, x.size(0), height, width},
                                            {x.stride(1), window.dilation * x.size(3), window.dilation, x.stride(0),
                                             window.stride * x.size(3), window.stride});
    add_gram_blocks(
        blocks,
        patches.reshape({blocks.size(0), columns / blocks.size(0), x.size(0) * height * width}).transpose(1, 2));
  }
}

void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right) {
  expect_blocks("multiply_by_blocks", left, matrix, 1);
  expect_blocks("multiply_by_blocks", right, matrix, 2);
  kernels_for(matrix).multiply_by_blocks(left, matrix, right);
}

at::Tensor orthogonalize(const at::Tensor& matrix) {
  if (matrix.size(0) > matrix.size(1)) return orthogonalize(matrix.t().contiguous()).t();
  return kernels_for(matrix).orthogonalize(matrix);
}

}  // namespace stoker::kernels
