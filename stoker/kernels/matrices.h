#pragma once

#include <array>

#include "stoker/kernels/window.h"
#include "stoker/runtime/tensors.h"

/// The arithmetic of optimizers that treat a weight as a matrix, such as THOR and Muon. None of it is differentiable.
///
/// The block-diagonal matrices of G groups are stored as a contiguous tensor [G, blocks, size, size]. The last block
/// may reach beyond its matrix, and that part of it is neither read nor changed.
namespace stoker::kernels {

/// Adds the diagonal blocks of rowsᵀ · rows to `blocks`, for `rows` [G, R, K]. Only their lower triangles are
/// meaningful.
void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows);

/// Applies `add_gram_blocks` to the patches that a convolution takes from `images` [N, C, H, W]. A patch's elements are
/// in the order (channel, row, column). The patches are unfolded a few samples at a time, to bound the memory.
void add_patch_gram_blocks(const at::Tensor& blocks, const at::Tensor& images, Window window);

/// Sets `matrix` [G, M, K] to `left · matrix · right`, for block-diagonal `left` and `right`. `left` may be undefined.
void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right);

/// Each step of Muon's Newton-Schulz iteration maps a singular value s to a·s + b·s³ + c·s⁵, with these a, b and c.
inline constexpr std::array kNewtonSchulzCoefficients{3.4445, -4.7750, 2.0315};
inline constexpr int kNewtonSchulzSteps = 5;

/// Returns `matrix` [M, K] with its singular values moved close to 1 by the Newton-Schulz iteration. Under bf16 mixed
/// precision, a GPU iterates in bf16, as Muon's authors do.
at::Tensor orthogonalize(const at::Tensor& matrix);

}  // namespace stoker::kernels
