#include "stoker/kernels/cpu/simd/lstm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/lstm.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector hyperbolic_tangent(Vector x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Floats(), x)); }

void step(int64_t size, float* gates, const float* previous_cell, float* cell, float* hidden) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector input = sigmoid(span.load(gates));
    const Vector forget = sigmoid(span.load(gates + size));
    const Vector candidate = hyperbolic_tangent(span.load(gates + 2 * size));
    const Vector output = sigmoid(span.load(gates + 3 * size));
    span.store(input, gates);
    span.store(forget, gates + size);
    span.store(candidate, gates + 2 * size);
    span.store(output, gates + 3 * size);
    const Vector next = hn::MulAdd(forget, span.load(previous_cell), input * candidate);
    span.store(next, cell);
    span.store(output * hyperbolic_tangent(next), hidden);
  });
}

void step_gradient(int64_t size, const float* gates, const float* previous_cell, const float* cell,
                   const float* dhidden, float* dcell, float* dgates) {
  const Vector one = splat(1);
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector input = span.load(gates);
    const Vector forget = span.load(gates + size);
    const Vector candidate = span.load(gates + 2 * size);
    const Vector output = span.load(gates + 3 * size);
    const Vector squashed = hyperbolic_tangent(span.load(cell));
    const Vector dh = span.load(dhidden);
    const Vector dc = hn::MulAdd(dh * output, hn::NegMulAdd(squashed, squashed, one), span.load(dcell));
    span.store(dc * candidate * input * (one - input), dgates);
    span.store(dc * span.load(previous_cell) * forget * (one - forget), dgates + size);
    span.store(dc * input * hn::NegMulAdd(candidate, candidate, one), dgates + 2 * size);
    span.store(dh * squashed * output * (one - output), dgates + 3 * size);
    span.store(dc * forget, dcell);
  });
}

const LstmKernels& table() {
  static constexpr LstmKernels kTable{step, step_gradient};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const LstmKernels& lstm_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
