#include "stoker/kernels/cpu/simd/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/vectors-inl.h"
// This must come after the headers above, which set the instruction set.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

RowSums exponentiate(const float* logits, int64_t classes, int64_t label, float own_logit, float* results) {
  const Vector own = splat(own_logit);
  Vector highest = splat(logits[0]);
  int64_t beaten = 0;
  for_each_span(classes, [&](auto span) HWY_ATTR {
    const Vector logit = span.load(logits);
    const auto later = hn::Gt(hn::Iota(Floats(), span.offset), splat(static_cast<float>(label)));
    const auto loses = hn::Or(hn::Lt(logit, own), hn::And(hn::Eq(logit, own), later));
    beaten += static_cast<int64_t>(hn::CountTrue(Floats(), hn::And(loses, span.inside())));
    highest = hn::MaskedMaxOr(highest, span.inside(), highest, logit);
  });
  const float peak = hn::ReduceMax(Floats(), highest);

  Vector exponentials = zeros();
  Vector shifted_logits = zeros();
  for_each_span(classes, [&](auto span) HWY_ATTR {
    const Vector shifted = hn::IfThenElseZero(span.inside(), span.load(logits) - splat(peak));
    const Vector exponential = hn::IfThenElseZero(span.inside(), hn::Exp(Floats(), shifted));
    span.store(exponential, results);
    exponentials += exponential;
    shifted_logits += shifted;
  });
  return {peak, hn::ReduceSum(Floats(), exponentials), hn::ReduceSum(Floats(), shifted_logits),
          static_cast<float>(beaten)};
}

void rescale(float* values, int64_t count, float factor, float shift) {
  for_each_span(count, [&](auto span) HWY_ATTR {
    span.store(hn::MulSub(span.load(values), splat(factor), splat(shift)), values);
  });
}

const SoftmaxKernels& table() {
  static constexpr SoftmaxKernels kTable{exponentiate, rescale};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const SoftmaxKernels& softmax_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
