#pragma once

#include <ATen/ATen.h>

#include <array>
#include <typeinfo>

#include "stoker/kernels/gpu/cuda/threads.h"

/// Launches the kernels in `cuda/` on the current stream. On meta tensors a launch does nothing.
namespace stoker::kernels::gpu {

/// The threads of a launch, and the instance of the kernel that they run. They follow from a matrix's shape and type
/// alone, so the order of every sum does too.
struct Grid {
  at::Device device;
  at::ScalarType type;
  int pack;                        ///< The number of adjacent elements that a thread loads at once.
  std::array<int64_t, 2> threads;  ///< The size of a block, in x and y.
  std::array<int64_t, 2> blocks;

  /// Gives each thread one pack of a few rows of `matrix`. A pack's size also divides `multiple`.
  static Grid elementwise(const at::Tensor& matrix, int64_t multiple = 0);
  /// Gives each thread one pack of many rows, for `cuda::sum_columns`.
  static Grid for_column_sums(const at::Tensor& matrix);
  static Grid warp_for_each_row(const at::Tensor& matrix);
  /// Returns `count` warps, for a kernel that loads single elements of the type of `like`.
  static Grid warps(int64_t count, const at::Tensor& like);
};

/// Runs the kernel whose struct has the type `kernel`, and is at `arguments`.
using Launcher = void (*)(const Grid& grid, const std::type_info& kernel, const void* arguments);

/// Replaces CUDA's launcher, as the tests do for their simulated GPU.
void set_launcher(Launcher launcher);

void launch(const Grid& grid, const std::type_info& kernel, const void* arguments);

template <class Kernel>
void launch(const Grid& grid, const Kernel& kernel) {
  launch(grid, typeid(Kernel), &kernel);
}

/// Returns `tensor` as the kernels need their inputs: contiguous, and aligned to 16 bytes. It may be undefined.
at::Tensor dense(const at::Tensor& tensor);

inline cuda::Shape shape_of(const at::Tensor& matrix) { return {matrix.size(0), matrix.size(1)}; }

/// Returns the memory [blocks, count × columns] in which `cuda::sum_columns` makes `count` sums over `matrix`.
at::Tensor new_partial_sums(const at::Tensor& matrix, int64_t count);

inline cuda::PartialSums partial_sums_in(const at::Tensor& sums) { return {sums, sums.size(0), sums.stride(0)}; }

/// Adds the totals of some columns of `new_partial_sums` to `gradient`.
void add_partial_sums(const at::Tensor& gradient, const at::Tensor& partial_sums);

/// Adds two sums for each column to the gradients of a norm's gain and bias, and writes them to `totals`. Any of those
/// three may be undefined.
void add_partial_sums(const at::Tensor& dgain, const at::Tensor& dbias, const at::Tensor& partial_sums,
                      const at::Tensor& totals = {});

}  // namespace stoker::kernels::gpu
