// Register blocking for the matrix multiplication kernels.
#if defined(STOKER_SIMD_REGISTERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_SIMD_REGISTERS_INL_H
#undef STOKER_SIMD_REGISTERS_INL_H
#else
#define STOKER_SIMD_REGISTERS_INL_H
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "stoker/kernels/cpu/simd/panels.h"
#include "stoker/kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {

/// The number of accumulators that the inner loops keep in vector registers: 24 of 32 registers, or 12 of 16.
inline constexpr int kSumsInRegisters = HWY_REGISTERS >= 32 ? 24 : 12;

using Quad = std::array<Vector, 4>;
using Square = std::array<Vector, kLanes>;

/// Calls `body(size, first)` on blocks that cover [first, count). The size is passed as a compile-time constant.
template <int kSize = kSumsInRegisters / 4, class Body>
HWY_INLINE void for_each_block(int64_t count, const Body& body, int64_t first = 0) {
  for (; first + kSize <= count; first += kSize) body(std::integral_constant<size_t, kSize>(), first);
  if constexpr (kSize > 1) for_each_block<kSize - 1>(count, body, first);
}

/// Transposes a square of `kLanes` vectors in registers.
HWY_INLINE void transpose(Square& square) {
  // Applying a perfect shuffle to the rows once for each bit of the index swaps rows and lanes.
  HWY_UNROLL(4)
  for (int64_t bit = 1; bit < kLanes; bit *= 2) {
    const Square old = square;
    HWY_UNROLL(8)
    for (size_t i = 0; i < kLanes / 2; ++i) {
      square[2 * i] = hn::InterleaveWholeLower(Floats(), old[i], old[i + kLanes / 2]);
      square[2 * i + 1] = hn::InterleaveWholeUpper(Floats(), old[i], old[i + kLanes / 2]);
    }
  }
}

/// Loads `span` from each of `rows` rows (at most `kLanes` of them), and stores each of its columns as one vector.
template <class AnySpan, class Pointer>
HWY_INLINE void transpose(AnySpan span, Pointer in, int64_t in_stride, int64_t rows, float* out, int64_t out_stride) {
  Square square;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLanes; ++i) square[i] = i < rows ? span.load(in + i * in_stride) : zeros();
  transpose(square);
  HWY_UNROLL(16)
  for (size_t i = 0; i < kLanes; ++i) {
    if (i < span.count) kVector.store(square[i], out + i * out_stride);
  }
}

/// Computes `sums[k][i] += a(i) · b(k)`, the multiply-adds that take nearly all the time. The factors of the shorter
/// side are held in registers, and those of the other side stream through a single register. With 16 registers, that
/// leaves just enough for the accumulators.
template <size_t kBlock, class A, class B>
HWY_INLINE void add_outer_product(std::array<Quad, kBlock>& sums, const A& a, const B& b) {
  constexpr bool kHoldsA = kBlock >= 4;
  std::array<Vector, kHoldsA ? 4 : kBlock> held;
  HWY_UNROLL(4)
  for (size_t m = 0; m < held.size(); ++m) held[m] = kHoldsA ? a(m) : b(m);
  HWY_UNROLL(6)
  for (size_t n = 0; n < (kHoldsA ? kBlock : 4); ++n) {
    const Vector passing = kHoldsA ? b(n) : a(n);
    HWY_UNROLL(4)
    for (size_t m = 0; m < held.size(); ++m) {
      Vector& sum = kHoldsA ? sums[n][m] : sums[m][n];
      sum = hn::MulAdd(held[m], passing, sum);
    }
  }
}

template <size_t kRows, size_t kVectors>
using Block = std::array<std::array<Vector, kVectors>, kRows>;

/// Stores a block of accumulators in `c`, after adding its addend. Unless `kWhole`, only `columns` columns are stored.
template <bool kWhole, size_t kRows, size_t kVectors>
HWY_INLINE void store_block(const Block<kRows, kVectors>& sums, int64_t columns, Result c) {
  HWY_UNROLL(12)
  for (size_t row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (size_t i = 0; i < kVectors; ++i) {
      const auto first = static_cast<int64_t>(i) * kLanes;
      const Span<kWhole> span{first, static_cast<size_t>(std::clamp<int64_t>(columns - first, 0, kLanes))};
      const Vector addend = c.addend == nullptr ? zeros() : span.load(c.addend + row * c.addend_stride);
      span.store(sums[row][i] + addend, c.data + row * c.stride);
    }
  }
}

/// Returns the float32 values of the low and of the high halves of words that each hold two bfloat16 numbers.
HWY_INLINE std::array<Vector, 2> split_pairs(hn::Vec<Words> words) {
  return {hn::BitCast(Floats(), hn::ShiftLeft<16>(words)), hn::BitCast(Floats(), words & hn::Set(Words(), 0xffff0000))};
}

/// Loads vector number `index` of a panel's row.
HWY_INLINE Vector load_from_panel(const float* row, size_t index) { return kVector.load(row + index * kLanes); }
/// Does the same for a row of `PairedPanels`.
HWY_INLINE Vector load_from_panel(const uint32_t* row, size_t index) {
  return split_pairs(hn::LoadU(Words(), row + index / 2 * kLanes))[index % 2];
}

/// Computes `kRows` rows of c = a · b. `b` is `kVectors` vectors wide, and so is `c`, unless `columns` is smaller.
template <size_t kRows, size_t kVectors, class Element>
HWY_INLINE void multiply_block(Strided a, int64_t depth, const Element* b, int64_t b_stride, int64_t columns,
                               Result c) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Block<kRows, kVectors> sums;
  HWY_UNROLL(12)
  for (size_t row = 0; row < kRows; ++row) {
    sums[row].fill(zeros());
    for (int64_t i = 0; i < kWidth; i += kCacheLine) hwy::Prefetch(c.data + row * c.stride + i);
  }
  // x86 addressing can reach three rows from one pointer. Compilers prefer to step a single pointer through all rows,
  // and that chain of additions takes longer than the multiply-adds. The empty asm below hides the pointers from them.
  std::array<const float*, (kRows + 2) / 3> triples;
  for (size_t i = 0; i < triples.size(); ++i) triples[i] = a.data + 3 * i * a.row_stride;
  HWY_UNROLL(2)
  for (int64_t k = 0; k < depth; ++k, b += b_stride) {
    std::array<Vector, kVectors> held;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kVectors; ++i) held[i] = load_from_panel(b, i);
    HWY_UNROLL(12)
    for (size_t row = 0; row < kRows; ++row) {
      const Vector factor = splat(triples[row / 3][row % 3 * a.row_stride]);
      HWY_UNROLL(4)
      for (size_t i = 0; i < kVectors; ++i) sums[row][i] = hn::MulAdd(factor, held[i], sums[row][i]);
    }
    for (const float*& triple : triples) {
      triple += a.column_stride;
      asm("" : "+r"(triple));
    }
  }
  columns >= kWidth ? store_block<true>(sums, columns, c) : store_block<false>(sums, columns, c);
}

}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
