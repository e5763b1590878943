#include "stoker/kernels/cpu/simd/updates.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/updates.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

Vector constant(double value) { return splat(static_cast<float>(value)); }

void sgd(float* values, const float* gradients, float* velocity, int64_t count, const SgdRule& rule) {
  const Vector rate = constant(-rule.lr);
  const Vector decay = constant(rule.weight_decay);
  const Vector momentum = constant(rule.momentum);
  for_each_span(count, [&](auto span) HWY_ATTR {
    const Vector value = span.load(values);
    Vector direction = hn::MulAdd(decay, value, span.load(gradients));
    if (velocity != nullptr) {
      const Vector new_velocity = hn::MulAdd(momentum, span.load(velocity), direction);
      span.store(new_velocity, velocity);
      direction = rule.nesterov ? hn::MulAdd(momentum, new_velocity, direction) : new_velocity;
    }
    span.store(hn::MulAdd(rate, direction, value), values);
  });
}

/// Updates both moments and calls `finish(span, value, step)`, where step is m / (√v + eps) with the new moments.
template <class Finish>
HWY_INLINE void adam_steps(const float* values, const float* gradients, float* mean, float* square_mean, int64_t count,
                           const AdamRule& rule, const Finish& finish) {
  const Vector decay = constant(rule.decoupled ? 0 : rule.weight_decay);
  const Vector one_minus_beta1 = constant(1 - rule.beta1);
  const Vector beta2 = constant(rule.beta2);
  const Vector one_minus_beta2 = constant(1 - rule.beta2);
  const Vector correction = constant(1 / std::sqrt(rule.correction2));
  const Vector epsilon = constant(rule.epsilon);
  for_each_span(count, [&](auto span) HWY_ATTR {
    const Vector value = span.load(values);
    const Vector gradient = hn::MulAdd(decay, value, span.load(gradients));
    const Vector old_mean = span.load(mean);
    const Vector m = hn::MulAdd(one_minus_beta1, gradient - old_mean, old_mean);
    const Vector v = hn::MulAdd(one_minus_beta2 * gradient, gradient, beta2 * span.load(square_mean));
    span.store(m, mean);
    span.store(v, square_mean);
    finish(span, value, m / hn::MulAdd(hn::Sqrt(v), correction, epsilon));
  });
}

void adam(float* values, const float* gradients, float* mean, float* square_mean, int64_t count, const AdamRule& rule) {
  const Vector rate = constant(-rule.lr / rule.correction1);
  const Vector shrink = constant(rule.decoupled ? 1 - rule.lr * rule.weight_decay : 1);
  adam_steps(values, gradients, mean, square_mean, count, rule, [&](auto span, Vector value, Vector step) HWY_ATTR {
    span.store(hn::MulAdd(rate, step, shrink * value), values);
  });
}

void adam_direction(const float* values, const float* gradients, float* mean, float* square_mean, int64_t count,
                    const AdamRule& rule, float* direction) {
  const Vector correction = constant(1 / rule.correction1);
  const Vector decay = constant(rule.decoupled ? rule.weight_decay : 0);
  adam_steps(values, gradients, mean, square_mean, count, rule, [&](auto span, Vector value, Vector step) HWY_ATTR {
    span.store(hn::MulAdd(correction, step, decay * value), direction);
  });
}

double sum_of_squares(const float* x, int64_t count) {
  Vector sum = zeros();
  for_each_span(count, [&](auto span) HWY_ATTR { sum = hn::MulAdd(span.load(x), span.load(x), sum); });
  return hn::ReduceSum(Floats(), sum);
}

const UpdateKernels& table() {
  static constexpr UpdateKernels kTable{sgd, adam, adam_direction, sum_of_squares};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const UpdateKernels& update_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
