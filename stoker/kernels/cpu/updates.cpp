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

void sgd_update(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule) {
  for (size_t i = 0; i < values.size(); ++i) {
    for_each_update_chunk(values[i].numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      simd.sgd(floats(values[i], at), floats(gradients[i], at), velocity.empty() ? nullptr : floats(velocity[i], at),
               count, rule);
    });
  }
}

void adam_update(const AdamTensors& tensors, const AdamRule& rule) {
  for (size_t i = 0; i < tensors.values.size(); ++i) {
    for_each_update_chunk(tensors.values[i].numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      simd.adam(floats(tensors.values[i], at), floats(tensors.gradients[i], at), floats(tensors.mean[i], at),
                floats(tensors.square_mean[i], at), count, rule);
    });
  }
}

void adam_direction(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions) {
  for (size_t i = 0; i < tensors.values.size(); ++i) {
    for_each_update_chunk(tensors.values[i].numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      simd.adam_direction(floats(tensors.values[i], at), floats(tensors.gradients[i], at), floats(tensors.mean[i], at),
                          floats(tensors.square_mean[i], at), count, rule, floats(directions[i], at));
    });
  }
}

at::Tensor sums_of_squares(const Tensors& tensors) {
  std::vector<double> totals;
  for (const at::Tensor& x : tensors) {
    std::vector<double> sums(static_cast<size_t>(ceil_div(x.numel(), kUpdateChunk)));
    for_each_update_chunk(x.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      sums[static_cast<size_t>(at / kUpdateChunk)] = simd.sum_of_squares(floats(x, at), count);
    });
    totals.push_back(std::accumulate(sums.begin(), sums.end(), 0.0));
  }
  return at::tensor(totals, at::kDouble);
}

}  // namespace stoker::kernels::cpu
