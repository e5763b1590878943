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
#include <limits>
#include <type_traits>
#include <utility>

#include "stoker/kernels/cpu/simd/panels.h"
#include "stoker/kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {

/// The number of accumulators that the inner loops keep in vector registers: 24 of 32 registers, or 12 of 16.
inline constexpr int kSumsInRegisters = HWY_REGISTERS >= 32 ? 24 : 12;
/// The register block of a product with a panel: 6 rows of `a`, and the 4 or 2 vectors of a panel's row.
inline constexpr int kPanelRows = 6;
inline constexpr size_t kPanelVectors = kSumsInRegisters / kPanelRows;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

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

/// Returns a vector whose lane i is the reduction of all lanes of `square[i]`, such as their sum.
template <class Combine>
HWY_INLINE Vector reduce_each(Square square, const Combine& combine) {
  HWY_UNROLL(4)
  for (size_t half = kLanes / 2; half > 0; half /= 2) {
    HWY_UNROLL(8)
    for (size_t i = 0; i < half; ++i) {
      square[i] = combine(hn::InterleaveWholeLower(Floats(), square[i], square[i + half]),
                          hn::InterleaveWholeUpper(Floats(), square[i], square[i + half]));
    }
  }
  return square[0];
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

/// Calls `body(row, i)` for each accumulator of a register block, with constants. With a loop instead, even an unrolled
/// one, GCC 12 keeps the accumulators in memory.
template <size_t kRows, size_t kVectors, size_t kIndex = 0, class Body>
HWY_INLINE void for_each_sum(const Body& body) {
  if constexpr (kIndex < kRows * kVectors) {
    body(kIndex / kVectors, kIndex % kVectors);
    for_each_sum<kRows, kVectors, kIndex + 1>(body);
  }
}

#undef STOKER_INLINE_LAMBDA
#define STOKER_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

/// Stores a block of accumulators in `c`, after adding its addend. Unless `kWhole`, only `columns` columns are stored.
template <bool kWhole, size_t kRows, size_t kVectors>
HWY_INLINE void store_block(const Block<kRows, kVectors>& sums, int64_t columns, Result c) {
  for_each_sum<kRows, kVectors>([&](size_t row, size_t i) STOKER_INLINE_LAMBDA {
    const auto first = static_cast<int64_t>(i) * kLanes;
    const Span<kWhole> span{first, static_cast<size_t>(std::clamp<int64_t>(columns - first, 0, kLanes))};
    const Vector addend = c.addend == nullptr ? zeros() : span.load(c.addend + row * c.addend_stride);
    span.store(sums[row][i] + addend, c.data + row * c.stride);
  });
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

/// Spreads the prefetches of a `Lookahead` evenly over the inner loops of one product.
class Prefetcher {
 public:
  /// Prefetches nothing.
  Prefetcher() = default;
  /// The product has `blocks` register blocks, and the inner loop of each has `steps` steps.
  Prefetcher(const Lookahead& next, int64_t blocks, int64_t steps) : now_(next[0]), later_(next[1]) {
    const int64_t lines = count_lines(now_) + count_lines(later_);
    if (lines == 0) return;
    interval_ = kInterval;
    lines_at_once_ = lines / std::max<int64_t>(1, blocks * ((steps + kInterval - 1) / kInterval)) + 1;
  }

  /// Runs an inner loop, and prefetches between its steps.
  template <class Step>
  HWY_INLINE void interleave(int64_t steps, const Step& step) {
    for (; steps > 0; steps -= interval_) {
      HWY_UNROLL(2)
      for (int64_t k = std::min(steps, interval_); k > 0; --k) step();
      advance();
    }
  }

 private:
  static constexpr int64_t kInterval = 16;
  static constexpr int64_t kLineBytes = kCacheLine * sizeof(float);

  static int64_t count_lines(const Upcoming& part) { return part.runs * ((part.bytes + kLineBytes - 1) / kLineBytes); }

  HWY_INLINE void advance() {
    for (int64_t line = 0; line < lines_at_once_; ++line) {
      if (now_.runs <= 0) now_ = std::exchange(later_, {});
      if (now_.runs <= 0) return;
      const char* run = static_cast<const char*>(now_.data);
      __builtin_prefetch(run + offset_, /*rw=*/0, /*locality=*/2);  // Into the L2 cache.
      offset_ += kLineBytes;
      if (offset_ < now_.bytes) continue;
      offset_ = 0;
      now_.data = run + now_.stride;
      --now_.runs;
    }
  }

  Upcoming now_;
  Upcoming later_;
  int64_t offset_ = 0;
  int64_t lines_at_once_ = 0;
  int64_t interval_ = std::numeric_limits<int64_t>::max();
};

/// Returns the number of register blocks in a result of this shape.
HWY_INLINE int64_t count_blocks(int64_t rows, int64_t columns) {
  return (rows + kPanelRows - 1) / kPanelRows * ((columns + kPanelWidth - 1) / kPanelWidth);
}

/// Computes `kRows` rows of c = a · b. `b` is `kVectors` vectors wide, and so is `c`, unless `columns` is smaller.
template <size_t kRows, size_t kVectors, class Element>
HWY_INLINE void multiply_block(Strided a, int64_t depth, const Element* b, int64_t b_stride, int64_t columns, Result c,
                               Prefetcher& prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Block<kRows, kVectors> sums;
  for_each_sum<kRows, kVectors>([&](size_t row, size_t i) STOKER_INLINE_LAMBDA { sums[row][i] = zeros(); });
  HWY_UNROLL(12)
  for (size_t row = 0; row < kRows; ++row) {
    for (int64_t i = 0; i < kWidth; i += kCacheLine) hwy::Prefetch(c.data + row * c.stride + i);
  }
  // x86 addressing can reach three rows from one pointer. Compilers prefer to step a single pointer through all rows,
  // and that chain of additions takes longer than the multiply-adds. The empty asm below hides the pointers from them.
  std::array<const float*, (kRows + 2) / 3> triples;
  for (size_t i = 0; i < triples.size(); ++i) triples[i] = a.data + 3 * i * a.row_stride;
  prefetcher.interleave(depth, [&]() STOKER_INLINE_LAMBDA {
    for_each_sum<kRows, kVectors>([&](size_t row, size_t i) STOKER_INLINE_LAMBDA {
      sums[row][i] = hn::MulAdd(splat(triples[row / 3][row % 3 * a.row_stride]), load_from_panel(b, i), sums[row][i]);
    });
    for (const float*& triple : triples) {
      triple += a.column_stride;
      asm("" : "+r"(triple));
    }
    b += b_stride;
  });
  columns >= kWidth ? store_block<true>(sums, columns, c) : store_block<false>(sums, columns, c);
}

}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
