#include "stoker/kernels/updates.h"

#include <cmath>
#include <numeric>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/simd/updates.h"
#include "stoker/kernels/policy.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels {
namespace {

constexpr int64_t kChunk = 4096;

/// Calls `body(offset, count)` on fixed pieces, so that the result does not depend on the threads.
template <class Body>
void for_each_chunk(int64_t size, const Body& body) {
  parallel_each(ceil_div(size, kChunk), kChunk,
                [&](int64_t i) { body(i * kChunk, std::min(kChunk, size - i * kChunk)); });
}

/// Returns Adam's divisor.
at::Tensor move_moments(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                        const at::Tensor& square_mean, const AdamRule& rule) {
  const bool adds_decay = rule.weight_decay != 0 && !rule.decoupled;
  const at::Tensor gradient = adds_decay ? gradients.add(values, rule.weight_decay) : gradients;
  mean.lerp_(gradient, 1 - rule.beta1);
  square_mean.mul_(rule.beta2).addcmul_(gradient, gradient, 1 - rule.beta2);
  return square_mean.sqrt().div_(std::sqrt(rule.correction2)).add_(rule.epsilon);
}

}  // namespace

void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity,
                const SgdRule& rule) {
  if (runs_tuned(values)) {
    for_each_chunk(values.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      simd.sgd(cpu::floats(values, at), cpu::floats(gradients, at), cpu::floats(velocity, at), count, rule);
    });
    return;
  }
  at::Tensor direction = rule.weight_decay == 0 ? gradients : gradients.add(values, rule.weight_decay);
  if (velocity.defined()) {
    velocity.mul_(rule.momentum).add_(direction);
    direction = rule.nesterov ? direction.add(velocity, rule.momentum) : velocity;
  }
  values.add_(direction, -rule.lr);
}

void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule) {
  if (runs_tuned(values)) {
    for_each_chunk(values.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      simd.adam(cpu::floats(values, at), cpu::floats(gradients, at), cpu::floats(mean, at),
                cpu::floats(square_mean, at), count, rule);
    });
    return;
  }
  const at::Tensor spread = move_moments(values, gradients, mean, square_mean, rule);
  if (rule.decoupled) values.mul_(1 - rule.lr * rule.weight_decay);
  values.addcdiv_(mean, spread, -rule.lr / rule.correction1);
}

void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction) {
  if (runs_tuned(values)) {
    for_each_chunk(values.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
      simd.adam_direction(cpu::floats(values, at), cpu::floats(gradients, at), cpu::floats(mean, at),
                          cpu::floats(square_mean, at), count, rule, cpu::floats(direction, at));
    });
    return;
  }
  const at::Tensor spread = move_moments(values, gradients, mean, square_mean, rule);
  direction.copy_(values).mul_(rule.decoupled ? rule.weight_decay : 0).addcdiv_(mean, spread, 1 / rule.correction1);
}

at::Tensor sum_of_squares(const at::Tensor& x) {
  if (!runs_tuned(x)) return x.square().sum().to(at::kDouble);
  std::vector<double> sums(static_cast<size_t>(ceil_div(x.numel(), kChunk)));
  for_each_chunk(x.numel(), [&, &simd = simd::update_kernels()](int64_t at, int64_t count) {
    sums[static_cast<size_t>(at / kChunk)] = simd.sum_of_squares(cpu::floats(x, at), count);
  });
  return at::scalar_tensor(std::accumulate(sums.begin(), sums.end(), 0.0), at::kDouble);
}

}  // namespace stoker::kernels
