#pragma once

#include <ATen/ATen.h>

/// The tuned forms of the operations in `kernels/matrices.h`, which has checked their arguments.
namespace stoker::kernels::cpu {

/// Either the rows or the columns are consecutive in memory.
void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows);
void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right);

}  // namespace stoker::kernels::cpu
