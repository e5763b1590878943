#pragma once

#include <ATen/ATen.h>

#include "stoker/kernels/cpu/simd/winograd.h"
#include "stoker/kernels/cpu/small_products.h"

namespace stoker::kernels::cpu {

/// Whether a buffer of this size stays in the L2 cache between its uses, so that prefetching it would only cost time.
inline bool stays_in_cache(int64_t bytes) { return bytes <= int64_t{256} << 10; }

/// The filters of a 3×3 convolution after Winograd's transform: one packed matrix [inputs, outputs] for each point.
class WinogradFilters {
 public:
  /// Transforms a channels-last `weight`. The `flipped` filters are those for the input's gradient: the kernels are
  /// rotated by 180°, and the input and output channels are swapped.
  WinogradFilters(const at::Tensor& weight, bool flipped, Arithmetic arithmetic);

  /// Multiplies `a` [rows, inputs] by one point's matrix. The rows of `c` are padded as those of `simd::Points` are.
  /// Meanwhile it prefetches `next_a` and the next point's matrix.
  void multiply(simd::Strided a, int64_t rows, int64_t point, simd::Result c, simd::Upcoming next_a) const;

 private:
  /// Transforms the kernels of some channels into panels of `WinogradKernels::width` outputs, `panel_stride` apart.
  void transform(Range inputs, Range outputs, simd::Points points, int64_t panel_stride) const;
  void pack_floats();
  void pack_integers();
  int64_t float_panel_size() const { return inputs_ * simd_.width + simd::kCacheLine; }
  simd::Int16Panels integers_from(int64_t point, int64_t input, int64_t output) const;

  const simd::WinogradKernels& simd_ = simd::winograd_kernels();
  const simd::PanelKernels& panels_ = simd::panel_kernels();
  const simd::Int16Kernels* int16_;
  at::Tensor weight_;
  bool flipped_;
  int64_t inputs_;
  int64_t outputs_;
  at::Tensor packed_;  // float32 [point, panels], or int32 [point, panel, words].
  at::Tensor scales_;  // [point, block, outputs]
};

}  // namespace stoker::kernels::cpu
