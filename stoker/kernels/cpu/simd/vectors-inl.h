// What the SIMD sources share. Highway compiles each of them once for every instruction set, and this header
// with them; each exports one table of functions, chosen at run time. They use one thread and no LibTorch.
#if defined(STOKER_SIMD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_SIMD_VECTORS_INL_H
#undef STOKER_SIMD_VECTORS_INL_H
#else
#define STOKER_SIMD_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "stoker/kernels/cpu/simd/numbers.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using Halves = hn::Rebind<hwy::bfloat16_t, Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }

/// Unlike `Max`, these keep a NaN, so that a diverged run is noticed.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, zeros()), x); }
HWY_INLINE hn::Mask<Floats> beats(Vector challenger, Vector best) {
  return hn::Or(hn::Gt(challenger, best), hn::IsNaN(challenger));
}

/// One vector's worth of an array, starting at `offset`. A partial one reads zeros past its end.
template <bool kWhole>
struct Span {
  int64_t offset = 0;
  size_t count = kLanes;

  template <class Tag>
  HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* array) const {
    return kWhole ? hn::LoadU(tag, array + offset) : hn::LoadN(tag, array + offset, count);
  }
  template <class Tag>
  HWY_INLINE void store(Tag tag, hn::Vec<Tag> value, hn::TFromD<Tag>* array) const {
    kWhole ? hn::StoreU(value, tag, array + offset) : hn::StoreN(value, tag, array + offset, count);
  }

  HWY_INLINE Vector load(const float* array) const { return load(Floats(), array); }
  HWY_INLINE void store(Vector value, float* array) const { store(Floats(), value, array); }
  HWY_INLINE Vector load(const hwy::bfloat16_t* array) const { return hn::PromoteTo(Floats(), load(Halves(), array)); }
  HWY_INLINE void store(Vector value, hwy::bfloat16_t* array) const {
    store(Halves(), hn::DemoteTo(Halves(), value), array);
  }
  HWY_INLINE Vector load(Numbers array) const {
    return array.is_bf16() ? load(array.as<const hwy::bfloat16_t>()) : load(array.as<const float>());
  }
  HWY_INLINE void store(Vector value, Numbers array) const {
    array.is_bf16() ? store(value, array.as<hwy::bfloat16_t>()) : store(value, array.as<float>());
  }

  /// Whole numbers from 0 to 255, kept as bytes.
  HWY_INLINE Vector load(const uint8_t* array) const {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), load(Bytes(), array)));
  }
  HWY_INLINE void store(Vector value, uint8_t* array) const {
    store(Bytes(), hn::DemoteTo(Bytes(), hn::ConvertInRangeTo(Integers(), value)), array);
  }
  HWY_INLINE hn::Mask<Floats> inside() const { return hn::FirstN(Floats(), count); }
};

inline constexpr Span<true> kVector;

/// Calls `body(span)` for the whole vectors of [0, size), and then for what is left.
template <class Body>
HWY_INLINE void for_each_span(int64_t size, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) body(Span<true>{offset});
  if (offset < size) body(Span<false>{offset, static_cast<size_t>(size - offset)});
}

}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
