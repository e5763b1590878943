#pragma once

#include <ATen/ATen.h>

/// Tuned CPU implementations of the operations in `kernels/matrices.h`, which checks their arguments.
namespace stoker::kernels::cpu {

/// Adds the diagonal blocks of rowsᵀ · rows to `blocks` [G, blocks, size, size], for `rows` [G, R, K]. One of the last
/// two dimensions of `rows` must have stride 1.
void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows);
/// Computes `matrix = left · matrix · right`, for `matrix` [G, M, K] and block-diagonal factors. `left` may be
/// undefined.
void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right);

}  // namespace stoker::kernels::cpu
