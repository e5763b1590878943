#include "stoker/kernels/cpu/simd/int16.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/int16.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

using Shorts = hn::Repartition<int16_t, Floats>;
using Sums = hn::Vec<Integers>;

/// This many rows of `a` are rounded at a time. It is a multiple of the vector width and of a register block's height.
constexpr int64_t kRowsAtOnce = 48;
constexpr int64_t kMostWords = kInt16Block / 2;

/// The largest magnitude and the sum of squares of the values that each lane has seen.
struct Extent {
  Vector peak;
  Vector squares;

  static HWY_INLINE Extent none() { return {zeros(), zeros()}; }
  HWY_INLINE void add(Vector x) {
    peak = hn::Max(peak, hn::Abs(x));
    squares = hn::MulAdd(x, x, squares);
  }
};

/// Returns the scales of one block in each lane. `measure(factors)` returns the blocks' extent after multiplying them
/// by `factors`. It is only called for values whose squares float32 cannot hold, such as gradients of 1e-25.
template <class Measure>
HWY_INLINE Vector find_scales(Extent extent, const Measure& measure) {
  const auto is_tiny = hn::And(hn::Lt(extent.peak, splat(0x1p-50F)), hn::Gt(extent.peak, zeros()));
  const auto is_huge = hn::Gt(extent.peak, splat(0x1p50F));
  Vector norm = hn::Sqrt(extent.squares) * splat(1.0F / 46000);
  if (HWY_UNLIKELY(!hn::AllFalse(Floats(), hn::Or(is_tiny, is_huge)))) {
    const Vector factors = hn::IfThenElse(is_tiny, splat(0x1p80F), hn::IfThenElse(is_huge, splat(0x1p-80F), splat(1)));
    norm = hn::Sqrt(measure(factors).squares) * splat(1.0F / 46000) / factors;
  }
  const Vector scales = hn::Max(norm, extent.peak * splat(1.0F / 32767));
  return hn::IfThenElse(hn::IsFinite(norm), scales, splat(std::numeric_limits<float>::quiet_NaN()));
}

/// Stores the scales and returns their reciprocals. A scale too small to have one is raised, unless it is zero.
HWY_INLINE Vector store_scales(Vector scales, float* to) {
  const Vector least = splat(std::numeric_limits<float>::min());
  const Vector usable = hn::IfThenElse(hn::Lt(scales, least), least, scales);
  kVector.store(hn::IfThenZeroElse(hn::Eq(scales, zeros()), usable), to);
  return splat(1) / usable;
}

/// Rounds `x · factor` into the low half of each word. Adding 1.5 · 2²³ leaves the integer in the mantissa's last bits.
HWY_INLINE hn::Vec<Shorts> rounded(Vector x, Vector factor) {
  return hn::BitCast(Shorts(), hn::MulAdd(x, factor, splat(0x1.8p23F)));
}

HWY_INLINE void store_words(hn::Vec<Shorts> integers, int32_t* to) {
  hn::StoreU(hn::BitCast(Integers(), integers), Integers(), to);
}

/// Rounds the columns of `b` [depth, columns] into panels of `width`, with one column in each lane.
HWY_INLINE void quantize_panel(Strided b, int64_t depth, int64_t columns, int64_t width, int32_t* words,
                               float* scales) {
  for_each_span(columns, [&](auto span) HWY_ATTR {
    const auto row = [&](int64_t k) HWY_ATTR { return span.load(b.data + k * b.row_stride); };
    const auto measure = [&](const auto& value) HWY_ATTR {
      std::array<Extent, 4> parts{Extent::none(), Extent::none(), Extent::none(), Extent::none()};
      int64_t k = 0;
      for (; k + 4 <= depth; k += 4) {
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i) parts[i].add(value(k + i));
      }
      for (; k < depth; ++k) parts[0].add(value(k));
      return Extent{hn::Max(hn::Max(parts[0].peak, parts[1].peak), hn::Max(parts[2].peak, parts[3].peak)),
                    (parts[0].squares + parts[1].squares) + (parts[2].squares + parts[3].squares)};
    };
    const auto measure_times = [&](Vector factors)
                                   HWY_ATTR { return measure([&](int64_t k) HWY_ATTR { return row(k) * factors; }); };
    const Vector inverse = store_scales(find_scales(measure(row), measure_times), scales + span.offset);
    int32_t* to = words + span.offset;
    for (int64_t k = 0; k < depth; k += 2, to += width) {
      const Vector odd = k + 1 < depth ? row(k + 1) : zeros();
      store_words(hn::InterleaveEven(Shorts(), rounded(row(k), inverse), rounded(odd, inverse)), to);
    }
  });
}

void quantize(Strided b, int64_t depth, int64_t columns, Int16Panels panels) {
  for (int64_t first = 0; first < columns; first += kPanelWidth, panels.words += panels.panel_stride) {
    quantize_panel(b.from(0, first), depth, std::min(kPanelWidth, columns - first), kPanelWidth, panels.words,
                   panels.scales + first);
  }
}

/// Returns the extent of each of up to `kLanes` rows, in that row's lane. `value(row, span)` loads a part of a row.
template <class Value>
HWY_INLINE Extent measure_rows(int64_t rows, int64_t depth, const Value& value) {
  Square peaks;
  Square squares;
  for (int64_t row = 0; row < kLanes; ++row) {
    Extent extent = Extent::none();
    if (row < rows) for_each_span(depth, [&](auto span) HWY_ATTR { extent.add(value(row, span)); });
    peaks[row] = extent.peak;
    squares[row] = extent.squares;
  }
  return {reduce_each(peaks, [](Vector a, Vector b) HWY_ATTR { return hn::Max(a, b); }),
          reduce_each(squares, [](Vector a, Vector b) HWY_ATTR { return a + b; })};
}

/// Rounds up to `kLanes` contiguous rows. Each gets `kMostWords` words.
HWY_INLINE void quantize_rows(Strided a, int64_t rows, int64_t depth, int32_t* words, float* scales) {
  const auto value = [&](int64_t row, auto span) HWY_ATTR { return span.load(a.data + row * a.row_stride); };
  std::array<float, kLanes> factors;
  const auto measure_times = [&](Vector by) HWY_ATTR {
    kVector.store(by, factors.data());
    return measure_rows(rows, depth,
                        [&](int64_t row, auto span) HWY_ATTR { return value(row, span) * splat(factors[row]); });
  };
  kVector.store(store_scales(find_scales(measure_rows(rows, depth, value), measure_times), scales), factors.data());
  for (int64_t row = 0; row < rows; ++row, words += kMostWords) {
    const Vector inverse = splat(factors[row]);
    const auto store = [&](auto low, auto high) HWY_ATTR {
      store_words(hn::ConcatEven(Shorts(), rounded(value(row, high), inverse), rounded(value(row, low), inverse)),
                  words + low.offset / 2);
    };
    const auto rest = [&](int64_t k) {
      return Span<false>{k, static_cast<size_t>(std::clamp<int64_t>(depth - k, 0, kLanes))};
    };
    int64_t k = 0;
    for (; k + 2 * kLanes <= depth; k += 2 * kLanes) store(Span<true>{k}, Span<true>{k + kLanes});
    if (k < depth) store(rest(k), rest(k + kLanes));
  }
}

/// Adds the two products of each word's halves to that word's sum. It is written in assembly because compilers
/// otherwise reorder the integer additions and run out of registers. Assembly also spares VNNI a target of its own.
template <bool kVnni>
HWY_INLINE void add_products(Sums a, Sums b, Sums& sums) {
#if HWY_TARGET <= HWY_AVX2
  auto raw = sums.raw;  // GCC would keep an operand that is part of an array in memory.
  if constexpr (!kVnni) {
    decltype(raw) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(raw), "=&v"(products) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (HWY_TARGET == HWY_AVX2) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
  } else {
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  }
  sums.raw = raw;
#else
  sums += hn::WidenMulPairwiseAdd(Integers(), hn::BitCast(Shorts(), a), hn::BitCast(Shorts(), b));
#endif
}

/// Up to `kRowsAtOnce` rounded rows of `a`. They keep the orientation of `a`, because any word can be broadcast.
template <bool kTransposed>
struct Int16Rows {
  static constexpr int64_t kRowStride = kTransposed ? 1 : kMostWords;
  static constexpr int64_t kWordStride = kTransposed ? kRowsAtOnce : 1;

  HWY_NOINLINE void fill(Strided a, int64_t rows, int64_t depth) {
    if constexpr (kTransposed) {
      quantize_panel({a.data, a.column_stride, 1}, depth, rows, kRowsAtOnce, words.data(), scales.data());
    } else {
      for (int64_t row = 0; row < rows; row += kLanes)
        quantize_rows(a.from(row, 0), std::min(kLanes, rows - row), depth, &words[row * kMostWords], &scales[row]);
    }
  }

  HWY_ALIGN std::array<int32_t, kRowsAtOnce * kMostWords> words;
  HWY_ALIGN std::array<float, kRowsAtOnce> scales;
};

/// Computes `kRows` rows of the product with one panel, from row `first` of `a` on.
template <bool kVnni, size_t kRows, size_t kVectors = kPanelVectors, class Rows>
HWY_INLINE void multiply_panel(const Rows& a, int64_t first, int64_t words, Int16Panels b, int64_t columns, Result c,
                               Prefetcher& prefetcher) {
  if constexpr (kVectors > 1) {
    if (columns <= int64_t{kVectors - 1} * kLanes)
      return multiply_panel<kVnni, kRows, kVectors - 1>(a, first, words, b, columns, c, prefetcher);
  }
  std::array<std::array<Sums, kVectors>, kRows> sums;
  for_each_sum<kRows, kVectors>([&](size_t row, size_t i)
                                    STOKER_INLINE_LAMBDA { sums[row][i] = hn::Zero(Integers()); });
  HWY_UNROLL(6)
  for (size_t row = 0; row < kRows; ++row) {
    for (size_t i = 0; i < kVectors * kLanes; i += kCacheLine) hwy::Prefetch(c.data + row * c.stride + i);
  }
  const int32_t* left = &a.words[first * Rows::kRowStride];
  const int32_t* right = b.words;
  prefetcher.interleave(words, [&]() STOKER_INLINE_LAMBDA {
    for_each_sum<kRows, kVectors>([&](size_t row, size_t i) STOKER_INLINE_LAMBDA {
      add_products<kVnni>(hn::Set(Integers(), left[row * Rows::kRowStride]), hn::LoadU(Integers(), right + i * kLanes),
                          sums[row][i]);
    });
    left += Rows::kWordStride;
    right += kPanelWidth;
  });
  Block<kRows, kVectors> products;
  for_each_sum<kRows, kVectors>([&](size_t row, size_t i) STOKER_INLINE_LAMBDA {
    products[row][i] =
        hn::ConvertTo(Floats(), sums[row][i]) * splat(a.scales[first + row]) * kVector.load(b.scales + i * kLanes);
  });
  columns >= int64_t{kVectors} * kLanes ? store_block<true>(products, columns, c)
                                        : store_block<false>(products, columns, c);
}

template <bool kVnni, bool kTransposed>
void multiply_rows(Strided a, int64_t rows, int64_t depth, Int16Panels b, int64_t columns, Result c,
                   const Lookahead& next) {
  const int64_t words = (depth + 1) / 2;
  Prefetcher prefetcher(next, count_blocks(rows, columns), words);
  Int16Rows<kTransposed> rounded_a;
  for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, rows - top);
    rounded_a.fill(a.from(top, 0), count, depth);
    for_each_block<kPanelRows>(count, [&](auto block, int64_t row) HWY_ATTR {
      Int16Panels panel = b;
      for (int64_t first = 0; first < columns; first += kPanelWidth) {
        multiply_panel<kVnni, block.value>(rounded_a, row, words, panel, columns - first, c.from(top + row, first),
                                           prefetcher);
        panel = {panel.words + b.panel_stride, b.panel_stride, panel.scales + kPanelWidth};
      }
    });
  }
}

template <bool kVnni>
void multiply(Strided a, int64_t rows, int64_t depth, Int16Panels b, int64_t columns, Result c, const Lookahead& next) {
  (a.column_stride == 1 ? multiply_rows<kVnni, false> : multiply_rows<kVnni, true>)(a, rows, depth, b, columns, c,
                                                                                    next);
}

const Int16Kernels& table(bool vnni) {
  static constexpr Int16Kernels kPlain{quantize, multiply<false>};
  static constexpr Int16Kernels kWithVnni{quantize, multiply<(HWY_TARGET <= HWY_AVX2)>};
  return vnni ? kWithVnni : kPlain;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const Int16Kernels& int16_kernels(bool vnni) { return HWY_DYNAMIC_DISPATCH(table)(vnni); }

}  // namespace stoker::kernels::simd
#endif
