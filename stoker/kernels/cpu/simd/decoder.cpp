#include "stoker/kernels/cpu/simd/decoder.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/decoder.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"
// This must come after the headers above, which set the instruction set.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

float rms_norm(Numbers x, const float* gain, int64_t size, float epsilon, Numbers y) {
  Vector squares = zeros();
  for_each_span(size, [&](auto span) HWY_ATTR { squares = hn::MulAdd(span.load(x), span.load(x), squares); });
  const float inverse_rms = 1 / std::sqrt(hn::ReduceSum(Floats(), squares) / static_cast<float>(size) + epsilon);
  for_each_span(size, [&](auto span) HWY_ATTR { span.store(span.load(x) * splat(inverse_rms) * span.load(gain), y); });
  return inverse_rms;
}

void rms_norm_gradient(Numbers x, const float* gain, int64_t size, float inverse_rms, Numbers dy, Numbers dx,
                       float* dgain) {
  const Vector scale = splat(inverse_rms);
  Vector products = zeros();
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector product = span.load(dy) * span.load(x) * scale;
    if (dgain != nullptr) span.store(span.load(dgain) + product, dgain);
    products = hn::MulAdd(product, span.load(gain), products);
  });
  const Vector slope = splat(hn::ReduceSum(Floats(), products) / static_cast<float>(size)) * scale;
  for_each_span(size, [&](auto span) HWY_ATTR {
    span.store(hn::NegMulAdd(span.load(x), slope, span.load(dy) * span.load(gain)) * scale, dx);
  });
}

void rotate(Numbers x, const float* angles, int64_t half, float direction, Numbers y) {
  for_each_span(half, [&](auto span) HWY_ATTR {
    const Vector cosine = span.load(angles);
    const Vector sine = span.load(angles + half) * splat(direction);
    const Vector first = span.load(x);
    const Vector second = span.load(x + half);
    span.store(hn::NegMulAdd(second, sine, first * cosine), y);
    span.store(hn::MulAdd(first, sine, second * cosine), y + half);
  });
}

/// The exponent is limited because `Exp` does not handle overflow.
HWY_INLINE Vector sigmoid(Vector x) {
  return splat(1) / (splat(1) + hn::Exp(Floats(), hn::Min(hn::Neg(x), splat(80))));
}

void swiglu(Numbers x, int64_t size, Numbers y) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector gate = span.load(x);
    span.store(gate * sigmoid(gate) * span.load(x + size), y);
  });
}

void swiglu_gradient(Numbers x, Numbers dy, int64_t size, Numbers dx) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector gate = span.load(x);
    const Vector share = sigmoid(gate);
    const Vector scaled = span.load(dy) * share;
    span.store(scaled * span.load(x + size) * hn::MulAdd(gate, splat(1) - share, splat(1)), dx);
    span.store(scaled * gate, dx + size);
  });
}

/// Rows are taken four at a time, so that their sums do not wait for each other.
template <class Element>
HWY_INLINE void dot_products_with(const float* x, const Rows& rows, float* out) {
  for_each_block<4>(rows.count, [&](auto block, int64_t first) HWY_ATTR {
    const Element* row = rows.first.as<const Element>() + first * rows.stride;
    std::array<Vector, block.value> sums;
    sums.fill(zeros());
    for_each_span(rows.size, [&](auto span) HWY_ATTR {
      const Vector factor = span.load(x);
      HWY_UNROLL(4)
      for (size_t i = 0; i < sums.size(); ++i) {
        hwy::Prefetch(row + (i + 4) * rows.stride + span.offset);
        sums[i] = hn::MulAdd(factor, span.load(row + i * rows.stride), sums[i]);
      }
    });
    for (size_t i = 0; i < sums.size(); ++i) out[first + i] = hn::ReduceSum(Floats(), sums[i]);
  });
}

void dot_products(const float* x, const Rows& rows, float* out) {
  rows.first.is_bf16() ? dot_products_with<hwy::bfloat16_t>(x, rows, out) : dot_products_with<float>(x, rows, out);
}

void weighted_sum(const float* weights, const Rows& rows, Numbers out) {
  for_each_span(rows.size, [&](auto span) HWY_ATTR {
    Vector sum = zeros();
    for (int64_t i = 0; i < rows.count; ++i)
      sum = hn::MulAdd(splat(weights[i]), span.load(rows.first + i * rows.stride), sum);
    span.store(sum, out);
  });
}

const DecoderKernels& table() {
  static constexpr DecoderKernels kTable{rms_norm,        rms_norm_gradient, rotate,      swiglu,
                                         swiglu_gradient, dot_products,      weighted_sum};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const DecoderKernels& decoder_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
