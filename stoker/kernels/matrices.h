#pragma once

#include "stoker/kernels/window.h"
#include "stoker/runtime/tensors.h"

/// The arithmetic of optimizers that treat a weight as a matrix. None of it is differentiable.
///
/// A block-diagonal matrix for each of G groups is a contiguous [G, blocks, size, size]. Its last block may reach
/// beyond the matrix; that part is neither read nor changed.
namespace stoker::kernels {

/// Adds the diagonal blocks of rowsᵀ · rows, for `rows` [G, R, K]. Only their lower triangles are meaningful.
void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows);

/// The same for the patches that a convolution takes from `images`, in the order (channel, row, column). They are
/// unfolded a few samples at a time.
void add_patch_gram_blocks(const at::Tensor& blocks, const at::Tensor& images, Window window);

/// `matrix = left · matrix · right`, for a contiguous [G, M, K]. `left` may be undefined.
void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right);

/// The matrix with its singular values pushed near 1, by five steps of Muon's Newton-Schulz iteration.
at::Tensor orthogonalize(const at::Tensor& matrix);

}  // namespace stoker::kernels
