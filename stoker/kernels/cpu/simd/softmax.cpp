#include "stoker/kernels/cpu/simd/softmax.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/vectors-inl.h"
// After the headers above, which set the instruction set.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

RowScore cross_entropy(const float* logits, int64_t classes, int64_t label, float smoothing, float* gradient) {
  const float own_logit = logits[label];
  const Vector own = splat(own_logit);
  Vector highest = own;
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
    span.store(exponential, gradient);
    exponentials += exponential;
    shifted_logits += shifted;
  });
  const float total = hn::ReduceSum(Floats(), exponentials);
  const float share = smoothing / static_cast<float>(classes);

  for_each_span(classes, [&](auto span) HWY_ATTR {
    span.store(hn::MulSub(span.load(gradient), splat(1 / total), splat(share)), gradient);
  });
  gradient[label] -= 1 - smoothing;
  // The last term stays even without smoothing: it is what carries a NaN in any logit into the loss.
  const float loss =
      std::log(total) - (1 - smoothing) * (own_logit - peak) - share * hn::ReduceSum(Floats(), shifted_logits);
  return {loss, std::log(total) - (own_logit - peak), classes - 1 - beaten};
}

const SoftmaxKernels& table() {
  static constexpr SoftmaxKernels kTable{cross_entropy};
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
