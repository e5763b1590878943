#include "stoker/kernels/cpu/simd/panels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/panels.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

template <class Element>
void to_row_major(StridedOf<Element> from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    for_each_span(rows, [&](auto span) HWY_ATTR {
      transpose(span, from.from(0, column).data, from.column_stride, columns - column,
                to + span.offset * stride + column, stride);
    });
  }
}

template <class Element>
void pack(StridedOf<Element> b, int64_t depth, int64_t columns, float* panels) {
  const int64_t whole = columns / kPanelWidth * kPanelWidth;
  if (whole < columns) std::fill_n(panels + whole * depth, depth * kPanelWidth, 0.0F);
  if (b.column_stride != 1) {
    for (int64_t first = 0; first < columns; first += kPanelWidth)
      to_row_major(b.from(0, first), depth, std::min(kPanelWidth, columns - first), panels + first * depth,
                   kPanelWidth);
    return;
  }
  // Copy a few rows at a time, because the panels may all map to the same cache set, and so may the rows.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t top = 0; top < depth; top += kRowsAtOnce) {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      for (int64_t k = top; k < std::min(top + kRowsAtOnce, depth); ++k) {
        const auto copy = [&](auto span) HWY_ATTR {
          span.store(span.load(b.from(k, first).data), panels + first * depth + k * kPanelWidth);
        };
        first < whole ? for_each_span(kPanelWidth, copy) : for_each_span(columns - whole, copy);
      }
    }
  }
}

constexpr int64_t kWordsInRow = kPanelWidth / 2;

void widen(PairedPanels b, int64_t depth, int64_t columns, float* panels) {
  for (int64_t panel = 0; panel * kPanelWidth < columns; ++panel) {
    const uint32_t* row = b.words + panel * b.panel_stride;
    for (int64_t k = 0; k < depth; ++k, row += kWordsInRow, panels += kPanelWidth) {
      for (size_t i = 0; i < kPanelVectors; ++i) kVector.store(load_from_panel(row, i), panels + i * kLanes);
    }
  }
}

/// Transposes whole words, which takes half as many shuffles as transposing their float32 values would.
void widen_transposed(PairedPanels b, int64_t depth, int64_t columns, float* panels) {
  const int64_t padded = (columns + kPanelWidth - 1) / kPanelWidth * kPanelWidth;
  for (int64_t top = 0; top < depth; top += kPanelWidth, b.words += b.panel_stride) {
    for (int64_t column = 0; column < padded; column += kLanes) {
      float* const strip = panels + column / kPanelWidth * kPanelWidth * depth + column % kPanelWidth;
      for (int64_t pair = 0; pair < kWordsInRow; pair += kLanes) {
        Square square;
        HWY_UNROLL(16)
        for (int64_t i = 0; i < kLanes; ++i) {
          const uint32_t* words = b.words + (column + i) * kWordsInRow + pair;
          square[i] = column + i < columns ? hn::BitCast(Floats(), hn::LoadU(Words(), words)) : zeros();
        }
        transpose(square);
        HWY_UNROLL(16)
        for (int64_t i = 0; i < kLanes; ++i) {
          const auto [low, high] = split_pairs(hn::BitCast(Words(), square[i]));
          const int64_t k = top + 2 * pair + i;
          if (k < depth) kVector.store(low, strip + k * kPanelWidth);
          if (k + kLanes < depth) kVector.store(high, strip + (k + kLanes) * kPanelWidth);
        }
      }
    }
  }
}

void multiply_paired(Strided a, int64_t rows, int64_t depth, PairedPanels b, int64_t columns, Result c) {
  Prefetcher none;
  for (int64_t first = 0; first < columns; first += kPanelWidth, b.words += b.panel_stride) {
    for_each_block<kPanelRows>(rows, [&](auto block, int64_t row) HWY_ATTR {
      multiply_block<block.value, kPanelVectors>(a.from(row, 0), depth, b.words, kWordsInRow, columns - first,
                                                 c.from(row, first), none);
    });
  }
}

/// Multiplies by one panel. If the last panel is partly padding, only the vectors that hold real columns are computed.
template <size_t kRows, size_t kUsed = kPanelVectors>
HWY_INLINE void multiply_panel(Strided a, int64_t depth, const float* panel, int64_t columns, Result c,
                               Prefetcher& prefetcher) {
  if constexpr (kUsed > 1) {
    if (columns <= int64_t{kUsed - 1} * kLanes)
      return multiply_panel<kRows, kUsed - 1>(a, depth, panel, columns, c, prefetcher);
  }
  multiply_block<kRows, kUsed>(a, depth, panel, kPanelWidth, columns, c, prefetcher);
}

void multiply(Strided a, int64_t rows, int64_t depth, const float* panels, int64_t columns, Result c,
              const Lookahead& next) {
  Prefetcher prefetcher(next, count_blocks(rows, columns), depth);
  for_each_block<kPanelRows>(rows, [&](auto block, int64_t row) HWY_ATTR {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      multiply_panel<block.value>(a.from(row, 0), depth, panels + first * depth, columns - first, c.from(row, first),
                                  prefetcher);
    }
  });
}

const PanelKernels& table() {
  static constexpr PanelKernels kTable{kPanelWidth,      kLanes,          pack,     pack,        pack, widen,
                                       widen_transposed, multiply_paired, multiply, to_row_major};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const PanelKernels& panel_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
