// Activation functions and their derivatives, on one vector.
#if defined(STOKER_SIMD_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_SIMD_ACTIVATIONS_INL_H
#undef STOKER_SIMD_ACTIVATIONS_INL_H
#else
#define STOKER_SIMD_ACTIVATIONS_INL_H
#endif

#include <numbers>
#include <type_traits>

#include "stoker/kernels/activation.h"
#include "stoker/kernels/cpu/simd/vectors-inl.h"
// This must come after the header above, which sets the instruction set.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {

/// Calls `body` with `activation` as a compile-time constant.
template <Activation kTried = Activation::kNone, class Body>
HWY_INLINE void with_constant(Activation activation, const Body& body) {
  if (activation == kTried) return body(std::integral_constant<Activation, kTried>());
  if constexpr (kTried != Activation::kHardSwish)
    with_constant<Activation{static_cast<uint8_t>(kTried) + 1}>(activation, body);
}

/// Returns min(x, limit), or NaN if `x` is NaN.
HWY_INLINE Vector at_most(Vector x, float limit) { return hn::IfThenElse(hn::Gt(x, splat(limit)), splat(limit), x); }

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector result = splat(1) / (splat(1) + hn::Exp(Floats(), at_most(hn::Neg(x), 80)));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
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

/// GPT-2's GELU is x · sigmoid(kGeluSlope · x + kGeluCubic · x³).
inline constexpr float kGeluSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
inline constexpr float kGeluCubic = 0.044715F * kGeluSlope;

HWY_INLINE Vector gelu_gate(Vector x) { return sigmoid(x * hn::MulAdd(splat(kGeluCubic), x * x, splat(kGeluSlope))); }

template <Activation kKind>
HWY_INLINE Vector activate(Vector x) {
  if constexpr (kKind == Activation::kRelu) return relu(x);
  if constexpr (kKind == Activation::kGelu) return x * standard_normal(x).distribution;
  if constexpr (kKind == Activation::kGeluTanh) return x * gelu_gate(x);
  if constexpr (kKind == Activation::kRelu6) return at_most(relu(x), 6);
  if constexpr (kKind == Activation::kSilu) return x * sigmoid(x);
  if constexpr (kKind == Activation::kHardSwish) return x * at_most(relu(x + splat(3)), 6) * splat(1.0F / 6);
  return x;
}

/// Returns the gradient of an activation function's input `x`, given that of its output.
template <Activation kKind>
HWY_INLINE Vector differentiate(Vector x, Vector dy) {
  if constexpr (kKind == Activation::kRelu) {
    return hn::IfThenZeroElse(hn::Le(x, zeros()), dy);
  } else if constexpr (kKind == Activation::kGelu) {
    const Normal normal = standard_normal(x);
    return dy * hn::MulAdd(x, normal.density, normal.distribution);
  } else if constexpr (kKind == Activation::kGeluTanh) {
    const Vector gate = gelu_gate(x);
    const Vector slope = hn::MulAdd(splat(3 * kGeluCubic), x * x, splat(kGeluSlope));
    return dy * gate * hn::MulAdd(x * (splat(1) - gate), slope, splat(1));
  } else if constexpr (kKind == Activation::kRelu6) {
    return hn::IfThenZeroElse(hn::Or(hn::Le(x, zeros()), hn::Ge(x, splat(6))), dy);
  } else if constexpr (kKind == Activation::kSilu) {
    const Vector gate = sigmoid(x);
    return dy * gate * hn::MulAdd(x, splat(1) - gate, splat(1));
  } else if constexpr (kKind == Activation::kHardSwish) {
    const Vector curved = dy * hn::MulAdd(x, splat(1.0F / 3), splat(0.5F));
    return hn::IfThenZeroElse(hn::Le(x, splat(-3)), hn::IfThenElse(hn::Lt(x, splat(3)), curved, dy));
  } else {
    return dy;
  }
}

}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
