#include "stoker/kernels/cpu/small_products.h"

#include "stoker/kernels/policy.h"

namespace stoker::kernels::cpu {

using simd::kInt16Block;

Arithmetic arithmetic_for(int64_t depth, int64_t width) {
  constexpr int64_t kSmallest = 48;
  const Policy& policy = Scoped<Policy>::current();
  return policy.int16 && !policy.generates && std::min(depth, width) >= kSmallest ? Arithmetic::kInt16
                                                                                  : Arithmetic::kFloat32;
}

const simd::Int16Kernels& int16_kernels() { return simd::int16_kernels(has_vnni_instructions()); }

/// `convert(b, depth, width, panels)` packs a part of `b` as float32.
template <class View, class Convert>
void Factor::pack_with(View b, int64_t depth, int64_t width, Convert convert) {
  simd_ = &simd::panel_kernels();
  depth_ = depth;
  width_ = width;
  const int64_t panels = ceil_div(width, simd_->width);
  if (int16_ == nullptr) {
    panels_.reshape(panels, simd_->width * depth);
    convert(b, depth, width, panels_[0]);
    return;
  }
  words_.resize(std::max(words_.size(), static_cast<size_t>(panels * simd_->width * ceil_div(depth, 2))));
  scales_.reshape(ceil_div(depth, kInt16Block), panels * simd_->width);
  for (int64_t row = 0; row < depth; row += kInt16Block) {
    const int64_t rows = std::min(kInt16Block, depth - row);
    if constexpr (std::same_as<View, simd::Strided>) {
      if (b.column_stride == 1) {
        int16_->quantize(b.from(row, 0), rows, width, integers_from(row, 0));
        continue;
      }
    }
    panels_.reshape(rows, simd_->width);
    for (int64_t column = 0; column < width; column += simd_->width) {
      const int64_t columns = std::min(simd_->width, width - column);
      convert(b.from(row, column), rows, columns, panels_[0]);
      int16_->quantize(panels_.from(0), rows, columns, integers_from(row, column));
    }
  }
}

void Factor::pack(simd::Strided b, int64_t depth, int64_t width) {
  pack_with(b, depth, width, simd::panel_kernels().pack);
}

void Factor::pack(simd::StridedOf<hwy::bfloat16_t> b, int64_t depth, int64_t width) {
  pack_with(b, depth, width, simd::panel_kernels().pack_bf16);
}

void Factor::pack(simd::StridedOf<int8_t> b, int64_t depth, int64_t width) {
  pack_with(b, depth, width, simd::panel_kernels().pack_int8);
}

void Factor::pack(PackedView b, int64_t depth, int64_t width) {
  pack_with(b, depth, width, [](PackedView part, int64_t rows, int64_t columns, float* panels) {
    const simd::PanelKernels& simd = simd::panel_kernels();
    (part.is_transposed ? simd.widen_transposed : simd.widen)(part.panels, rows, columns, panels);
  });
}

simd::Int16Panels Factor::integers_from(int64_t row, int64_t column) const {
  const int64_t panel_size = simd_->width * ceil_div(depth_, 2);
  return {words_.data() + column / simd_->width * panel_size + row / 2 * simd_->width, panel_size,
          scales_[row / kInt16Block] + column};
}

void Factor::multiply(simd::Strided a, int64_t rows, Range depths, Range columns, simd::Result c,
                      const simd::Lookahead& next) const {
  if (int16_ != nullptr) {
    for (int64_t row = depths.begin; row < depths.end; c = c.adding()) {
      const int64_t end = std::min(depths.end, (row / kInt16Block + 1) * kInt16Block);
      int16_->multiply(a.from(0, row - depths.begin), rows, end - row, integers_from(row, columns.begin),
                       columns.size(), c, next);
      row = end;
    }
    return;
  }
  // The kernel takes several panels at once only if it reads all of their rows.
  const int64_t at_once = depths.size() == depth_ ? columns.size() : simd_->width;
  for (int64_t first = columns.begin; first < columns.end; first += at_once) {
    simd_->multiply(a, rows, depths.size(), panels_[first / simd_->width] + depths.begin * simd_->width,
                    std::min(at_once, columns.end - first), c.from(0, first - columns.begin), next);
  }
}

}  // namespace stoker::kernels::cpu
