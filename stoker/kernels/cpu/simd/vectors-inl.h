// Definitions that all SIMD sources share. Highway compiles each source, together with this header, once for every
// instruction set. Each source exports a table of functions, and the best one is chosen at run time. The kernels are
// single-threaded and do not use LibTorch.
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
using Words = hn::RebindToUnsigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using Halves = hn::Rebind<hwy::bfloat16_t, Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }

/// Unlike `Max`, `relu` and `is_new_max` propagate a NaN, so that a diverged run is noticed.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, zeros()), x); }
HWY_INLINE hn::Mask<Floats> is_new_max(Vector value, Vector best) {
  return hn::Or(hn::Gt(value, best), hn::IsNaN(value));
}

/// Loads and stores one vector of an array, starting at `offset`. A partial span (`kWhole` is false) covers only
/// `count` lanes, and loads zeros into the others.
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

  HWY_INLINE Vector load(const int8_t* array) const {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), load(hn::Rebind<int8_t, Floats>(), array)));
  }
  /// These two load and store integers from 0 to 255 as bytes.
  HWY_INLINE Vector load(const uint8_t* array) const {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), load(Bytes(), array)));
  }
  HWY_INLINE void store(Vector value, uint8_t* array) const {
    store(Bytes(), hn::DemoteTo(Bytes(), hn::ConvertInRangeTo(Integers(), value)), array);
  }
  /// Returns the mask of the lanes that the span covers.
  HWY_INLINE hn::Mask<Floats> inside() const { return hn::FirstN(Floats(), count); }
};

/// The span for one whole vector at the start of an array.
inline constexpr Span<true> kVector;

/// Calls `body(span)` for each whole vector in [0, size), and then for the remainder.
template <class Body>
HWY_INLINE void for_each_span(int64_t size, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) body(Span<true>{offset});
  if (offset < size) body(Span<false>{offset, static_cast<size_t>(size - offset)});
}

}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
