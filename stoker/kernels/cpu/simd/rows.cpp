#include "stoker/kernels/cpu/simd/rows.h"

#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/vectors-inl.h"
// This must come after the headers above, which set the instruction set.
#include <hwy/contrib/math/math-inl.h>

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

struct Normal {
  Vector density;
  Vector distribution;
};

/// Returns the standard normal density and distribution function. It uses formula 26.2.17 of Abramowitz and Stegun,
/// whose error is below 7.5e-8.
HWY_INLINE Normal standard_normal(Vector x) {
  constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const Vector density = splat(kPeak) * hn::Exp(Floats(), splat(-0.5F) * x * x);
  const Vector t = splat(1) / hn::MulAdd(splat(0.2316419F), hn::Abs(x), splat(1));
  Vector series = splat(1.330274429F);
  series = hn::MulAdd(series, t, splat(-1.821255978F));
  series = hn::MulAdd(series, t, splat(1.781477937F));
  series = hn::MulAdd(series, t, splat(-0.356563782F));
  series = hn::MulAdd(series, t, splat(0.319381530F));
  const Vector tail = density * series * t;
  return {density, hn::IfThenElse(hn::Lt(x, zeros()), tail, splat(1) - tail)};
}

void gelu(Numbers x, int64_t size, Numbers y) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector value = span.load(x);
    span.store(value * standard_normal(value).distribution, y);
  });
}

void gelu_gradient(Numbers x, Numbers dy, int64_t size, Numbers dx) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Vector value = span.load(x);
    const Normal normal = standard_normal(value);
    span.store(span.load(dy) * hn::MulAdd(value, normal.density, normal.distribution), dx);
  });
}

void relu_gradient(Numbers y, Numbers dy, int64_t size, Numbers dx) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    span.store(hn::IfThenZeroElse(hn::Le(span.load(y), zeros()), span.load(dy)), dx);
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
  static constexpr RowKernels kTable{
      copy, add, drop, gelu, gelu_gradient, relu_gradient, layer_norm, layer_norm_gradient, softmax, softmax_gradient};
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
