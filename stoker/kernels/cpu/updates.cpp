#include "stoker/kernels/cpu/updates.h"

#include <numeric>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/simd/updates.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::cpu {
namespace {

constexpr int64_t kUpdateChunk = 4096;

/// Calls `body(offset, count)` on chunks of a fixed size, so that the result does not depend on the number of threads.
template <class Body>
void for_each_update_chunk(int64_t size, const Body& body) {
  parallel_each(ceil_div(size, kUpdateChunk), kUpdateChunk,
                [&](int64_t i) { body(i * kUpdateChunk, std::min(kUpdateChunk, size - i * kUpdateChunk)); });
}

}  // namespace

void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity,
                const SgdRule& rule) {
  for_each_update_chunk(values.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
    simd.sgd(floats(values, at), floats(gradients, at), floats(velocity, at), count, rule);
  });
}

void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule) {
  for_each_update_chunk(values.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
    simd.adam(floats(values, at), floats(gradients, at), floats(mean, at), floats(square_mean, at), count, rule);
  });
}

void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction) {
  for_each_update_chunk(values.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
    simd.adam_direction(floats(values, at), floats(gradients, at), floats(mean, at), floats(square_mean, at), count,
                        rule, floats(direction, at));
  });
}

at::Tensor sum_of_squares(const at::Tensor& x) {
  std::vector<double> sums(static_cast<size_t>(ceil_div(x.numel(), kUpdateChunk)));
  for_each_update_chunk(x.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
    sums[static_cast<size_t>(at / kUpdateChunk)] = simd.sum_of_squares(floats(x, at), count);
  });
  return at::scalar_tensor(std::accumulate(sums.begin(), sums.end(), 0.0), at::kDouble);
}

}  // namespace stoker::kernels::cpu
