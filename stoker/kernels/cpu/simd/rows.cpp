#include "stoker/kernels/cpu/simd/rows.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

/// Returns dropout's multipliers (0 or the scale) for one vector of columns, starting at `first`.
HWY_INLINE Vector factors(RowMask mask, int64_t first) {
  if (mask.threshold == 0) return splat(1);
  const hn::RebindToUnsigned<Floats> words;
  auto h = hn::Iota(words, 0) * hn::Set(words, RowMask::kStride) +
           hn::Set(words, mask.key + static_cast<uint32_t>(first) * RowMask::kStride);
  h = (h ^ hn::ShiftRight<16>(h)) * hn::Set(words, RowMask::kFirstMixer);
  h = (h ^ hn::ShiftRight<15>(h)) * hn::Set(words, RowMask::kSecondMixer);
  const auto drops = hn::Lt(hn::BitCast(Integers(), hn::ShiftRight<8>(h)), hn::Set(Integers(), mask.threshold));
  return hn::IfThenZeroElse(hn::RebindMask(Floats(), drops), splat(mask.scale));
}

HWY_INLINE float total(Vector sums) { return hn::ReduceSum(Floats(), sums); }

void copy(Numbers from, int64_t size, Numbers to) {
  for_each_span(size, [&](auto span) HWY_ATTR { span.store(span.load(from), to); });
}

void add(Numbers from, int64_t size, Numbers to) {
  for_each_span(size, [&](auto span) HWY_ATTR { span.store(span.load(from) + span.load(to), to); });
}

void drop(Numbers x, int64_t size, RowMask mask, Numbers y) {
  for_each_span(size, [&](auto span) HWY_ATTR { span.store(span.load(x) * factors(mask, span.offset), y); });
}

void apply_activation(Activation activation, Numbers x, int64_t size, Numbers y) {
  with_constant(activation, [&](auto kind) HWY_ATTR {
    for_each_span(size, [&](auto span) HWY_ATTR { span.store(activate<kind.value>(span.load(x)), y); });
  });
}

void activation_gradient(Activation activation, Numbers x, Numbers dy, int64_t size, Numbers dx) {
  with_constant(activation, [&](auto kind) HWY_ATTR {
    for_each_span(size,
                  [&](auto span) HWY_ATTR { span.store(differentiate<kind.value>(span.load(x), span.load(dy)), dx); });
  });
}

float layer_norm(const NormRow& row, Numbers x, Numbers residual, const float* bias, float epsilon, float* scratch,
                 Numbers y) {
  const auto size = static_cast<float>(row.size);
  Vector sum = zeros();
  for_each_span(row.size, [&](auto span) HWY_ATTR {
    const Vector value =
        hn::MulAdd(span.load(x), factors(row.mask, span.offset), residual ? span.load(residual) : zeros());
    span.store(value, scratch);
    sum += value;
  });
  const Vector mean = splat(total(sum) / size);
  Vector squares = zeros();
  for_each_span(row.size, [&](auto span) HWY_ATTR {
    const Vector deviation = hn::IfThenElseZero(span.inside(), span.load(scratch) - mean);
    squares = hn::MulAdd(deviation, deviation, squares);
  });
  const float inverse_deviation = 1 / std::sqrt(total(squares) / size + epsilon);
  for_each_span(row.size, [&](auto span) HWY_ATTR {
    const Vector normalized = (span.load(scratch) - mean) * splat(inverse_deviation);
    span.store(normalized, row.normalized);
    span.store(hn::MulAdd(normalized, span.load(row.gain), span.load(bias)), y);
  });
  return inverse_deviation;
}

void layer_norm_gradient(const NormRow& row, Numbers dy, float inverse_deviation, Numbers dsum, float* dgain,
                         float* dbias) {
  Vector sum = zeros();
  Vector products = zeros();
  for_each_span(row.size, [&](auto span) HWY_ATTR {
    const Vector upstream = span.load(dy);
    const Vector product = upstream * span.load(row.normalized);
    span.store(span.load(dgain) + product, dgain);
    span.store(span.load(dbias) + upstream, dbias);
    sum = hn::MulAdd(upstream, span.load(row.gain), sum);
    products = hn::MulAdd(product, span.load(row.gain), products);
  });
  const Vector shift = splat(total(sum) / static_cast<float>(row.size));
  const Vector slope = splat(total(products) / static_cast<float>(row.size));
  for_each_span(row.size, [&](auto span) HWY_ATTR {
    const Vector through_statistics = hn::MulAdd(span.load(row.normalized), slope, shift);
    span.store(hn::MulSub(span.load(dy), span.load(row.gain), through_statistics) * splat(inverse_deviation), dsum);
  });
}

void softmax(float* x, int64_t size, float scale) {
  Vector highest = splat(x[0]);
  for_each_span(size,
                [&](auto span) HWY_ATTR { highest = hn::MaskedMaxOr(highest, span.inside(), highest, span.load(x)); });
  const Vector peak = splat(hn::ReduceMax(Floats(), highest));
  Vector sum = zeros();
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector shifted = (span.load(x) - peak) * splat(scale);
    // Adding 0 · shifted propagates a NaN, which `Exp` alone would not.
    const Vector exponential =
        hn::IfThenElseZero(span.inside(), hn::MulAdd(zeros(), shifted, hn::Exp(Floats(), shifted)));
    span.store(exponential, x);
    sum += exponential;
  });
  const Vector share = splat(1 / total(sum));
  for_each_span(size, [&](auto span) HWY_ATTR { span.store(span.load(x) * share, x); });
}

void biased_softmax(float* x, const float* bias, int64_t size, float scale) {
  const Vector hidden = hn::Neg(hn::Inf(Floats()));
  Vector highest = hidden;
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector score = hn::MulAdd(span.load(x), splat(scale), span.load(bias));
    span.store(score, x);
    highest = hn::MaskedMaxOr(highest, span.inside(), highest, score);
  });
  const Vector peak = splat(hn::ReduceMax(Floats(), highest));
  Vector sum = zeros();
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector score = span.load(x);
    const Vector power = hn::IfThenElse(hn::IsNaN(score), score, hn::Exp(Floats(), score - peak));
    const Vector exponential = hn::IfThenElseZero(hn::AndNot(hn::Eq(score, hidden), span.inside()), power);
    span.store(exponential, x);
    sum += exponential;
  });
  const float all = total(sum);
  const Vector share = splat(all == 0 ? 0 : 1 / all);
  for_each_span(size, [&](auto span) HWY_ATTR { span.store(span.load(x) * share, x); });
}

void softmax_gradient(float* p, float* gradient, int64_t size, float scale, RowMask mask) {
  Vector products = zeros();
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector product = span.load(p) * factors(mask, span.offset) * span.load(gradient);
    span.store(product, gradient);
    products += product;
  });
  const Vector sum = splat(total(products));
  for_each_span(size, [&](auto span) HWY_ATTR {
    span.store(hn::NegMulAdd(span.load(p), sum, span.load(gradient)) * splat(scale), gradient);
    span.store(span.load(p) * factors(mask, span.offset), p);
  });
}

const RowKernels& table() {
  static constexpr RowKernels kTable{copy,
                                     add,
                                     drop,
                                     apply_activation,
                                     activation_gradient,
                                     layer_norm,
                                     layer_norm_gradient,
                                     softmax,
                                     biased_softmax,
                                     softmax_gradient};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const RowKernels& row_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
