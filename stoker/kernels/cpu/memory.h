#pragma once

#include <ATen/ATen.h>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/runtime/threads.h"

/// Helpers with which the tuned kernels access tensors and run in parallel.
namespace stoker::kernels::cpu {

/// Returns whether the tensor is defined and has data, which a meta tensor does not.
inline bool has_contents(const at::Tensor& tensor) { return tensor.defined() && !tensor.is_meta(); }

/// Returns a pointer to the float32 element at `offset`, or null for an undefined tensor or a meta tensor.
inline float* floats(const at::Tensor& tensor, int64_t offset = 0) {
  return has_contents(tensor) ? static_cast<float*>(tensor.data_ptr()) + offset : nullptr;
}

/// Returns a pointer to the element at `offset` of an activation, which may be float32 or bfloat16. It is null for an
/// undefined tensor or a meta tensor.
inline simd::Numbers numbers(const at::Tensor& tensor, int64_t offset = 0) {
  if (!has_contents(tensor)) return {};
  return simd::Numbers(tensor.data_ptr(), tensor.scalar_type() == at::kBFloat16) + offset;
}

/// Returns `numbers` for a row of a contiguous matrix.
inline simd::Numbers row_of(const at::Tensor& matrix, int64_t row) {
  return matrix.defined() ? numbers(matrix, row * matrix.size(1)) : simd::Numbers();
}

inline at::Tensor contiguous(const at::Tensor& tensor) { return tensor.defined() ? tensor.contiguous() : tensor; }

inline at::Tensor channels_last(const at::Tensor& images) {
  return images.defined() ? images.contiguous(at::MemoryFormat::ChannelsLast) : images;
}

/// Returns uninitialised images of `shape` [N, C, H, W], in channels-last layout.
inline at::Tensor empty_images(at::IntArrayRef shape, const at::TensorOptions& options) {
  return at::empty(shape, options, at::MemoryFormat::ChannelsLast);
}

/// A `cost` for `compute` which says that every single call is worth a thread of its own.
inline constexpr int64_t kThreadPerCall = std::numeric_limits<int64_t>::max();

/// Runs `parallel_each`, unless `device` is the meta device of a dry run, where tensors have no data. Kernels access
/// memory only inside such calls, so a dry run allocates exactly the tensors that a real run would.
template <class Body>
void compute(at::Device device, int64_t count, int64_t cost, const Body& body) {
  if (!device.is_meta()) parallel_each(count, cost, body);
}

/// The number of rows whose sums one call of `for_each_chunk` adds up. It is fixed, so that the sums do not depend on
/// the number of threads.
inline constexpr int64_t kChunkRows = 64;

/// Calls `body(chunk, rows)` in parallel for consecutive chunks of the rows of `x`.
template <class Body>
void for_each_chunk(const at::Tensor& x, const Body& body) {
  compute(x.device(), ceil_div(x.size(0), kChunkRows), kChunkRows * x.size(1), [&](int64_t chunk) {
    body(chunk, Range{chunk * kChunkRows, std::min((chunk + 1) * kChunkRows, x.size(0))});
  });
}

/// Calls `body(thread, piece)` for each of `pieces` work items, on up to `threads` threads, unless `device` is the meta
/// device. `thread` is for choosing scratch memory, and the result must not depend on it.
template <class Body>
void parallel_dynamic(at::Device device, int64_t threads, int64_t pieces, const Body& body) {
  if (!device.is_meta())
    share_work(threads, pieces, 1, [&](int64_t thread, Range piece) { body(thread, piece.begin); });
}

}  // namespace stoker::kernels::cpu
