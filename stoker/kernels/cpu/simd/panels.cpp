#include "stoker/kernels/cpu/simd/panels.h"

#include <hwy/cache_control.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/panels.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidth = 4 * kLanes;

void pack(Strided b, int64_t depth, int64_t width, float* panel) {
  if (width < kWidth) std::fill_n(panel, depth * kWidth, 0.0F);
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for_each_span(width,
                    [&](auto span) HWY_ATTR { span.store(span.load(b.data + k * b.row_stride), panel + k * kWidth); });
    }
    return;
  }
  for (int64_t column = 0; column < width; column += kLanes) {
    for_each_span(depth, [&](auto span) HWY_ATTR {
      transpose(span, b.data + column * b.column_stride, b.column_stride, width - column,
                panel + span.offset * kWidth + column, kWidth);
    });
  }
}

void multiply(Strided a, int64_t rows, int64_t depth, const float* panel, int64_t width, float* c, int64_t c_stride) {
  for_each_block(rows, [&](auto block, int64_t first) HWY_ATTR {
    std::array<Quad, block.value> sums;
    HWY_UNROLL(6)
    for (size_t row = 0; row < block.value; ++row) {
      sums[row].fill(zeros());
      for (int64_t i = 0; i < 4; ++i) hwy::Prefetch(c + (first + row) * c_stride + i * kLanes);
    }
    const float* factors = a.data + first * a.row_stride;
    for (const float* b = panel; b != panel + depth * kWidth; b += kWidth, factors += a.column_stride) {
      add_outer_product(
          sums, [&](size_t i) HWY_ATTR { return kVector.load(b + i * kLanes); },
          [&](size_t row) HWY_ATTR { return splat(factors[row * a.row_stride]); });
    }
    HWY_UNROLL(6)
    for (size_t row = 0; row < block.value; ++row) {
      float* out = c + (first + row) * c_stride;
      HWY_UNROLL(4)
      for (int64_t i = 0; i < 4; ++i) {
        const Span<false> span{i * kLanes, static_cast<size_t>(std::clamp<int64_t>(width - i * kLanes, 0, kLanes))};
        span.store(span.load(out) + sums[row][i], out);
      }
    }
  });
}

const PanelKernels& table() {
  static constexpr PanelKernels kTable{kWidth, pack, multiply};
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
