#pragma once

#include <ATen/ATen.h>

#include <atomic>

#include "stoker/kernels/cpu/simd/numbers.h"
#include "stoker/runtime/threads.h"

/// Tensors as the tuned kernels want them.
namespace stoker::kernels::cpu {

inline bool has_contents(const at::Tensor& tensor) { return tensor.defined() && !tensor.is_meta(); }

/// The element at `offset`, or null for a tensor that is undefined or a rehearsal's.
inline float* floats(const at::Tensor& tensor, int64_t offset = 0) {
  return has_contents(tensor) ? static_cast<float*>(tensor.data_ptr()) + offset : nullptr;
}

/// The same for an activation, which may be bfloat16.
inline simd::Numbers numbers(const at::Tensor& tensor, int64_t offset = 0) {
  if (!has_contents(tensor)) return {};
  return simd::Numbers(tensor.data_ptr(), tensor.scalar_type() == at::kBFloat16) + offset;
}

inline at::Tensor contiguous(const at::Tensor& tensor) { return tensor.defined() ? tensor.contiguous() : tensor; }

inline at::Tensor channels_last(const at::Tensor& images) {
  return images.defined() ? images.contiguous(at::MemoryFormat::ChannelsLast) : images;
}

inline at::Tensor empty_images(at::IntArrayRef shape, const at::TensorOptions& options) {
  return at::empty(shape, options, at::MemoryFormat::ChannelsLast);
}

/// As a `cost`: each call is a thread's share.
inline constexpr int64_t kHeavy = std::numeric_limits<int64_t>::max();

/// `parallel_each`, unless `device` is that of a rehearsal, where tensors have no contents. A kernel touches memory
/// nowhere else, so rehearsing it takes just the tensors that running it would.
template <class Body>
void compute(at::Device device, int64_t count, int64_t cost, const Body& body) {
  if (!device.is_meta()) parallel_each(count, cost, body);
}

/// Calls `body(thread, piece)` for each piece, which so many threads take as they come free: pieces and cores both
/// differ in speed. No result may depend on who takes which.
template <class Body>
void share_out(at::Device device, int64_t threads, int64_t pieces, const Body& body) {
  std::atomic<int64_t> next = 0;
  compute(device, std::min(threads, pieces), kHeavy, [&](int64_t thread) {
    for (int64_t piece = next++; piece < pieces; piece = next++) body(thread, piece);
  });
}

}  // namespace stoker::kernels::cpu
