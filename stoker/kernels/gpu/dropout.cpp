#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/row_mask.h"

namespace stoker::kernels::gpu {
namespace {

/// Returns whether `RowMask` keeps each element. LibTorch has no arithmetic on uint32, so this uses int32, whose sums
/// and products wrap around to the same bits.
at::Tensor kept_elements(double rate, const at::Tensor& keys, const at::Tensor& columns) {
  const auto as_signed = [](uint32_t bits) { return static_cast<int32_t>(bits); };
  const at::Tensor h = at::add(keys.to(at::kInt), columns.to(at::kInt), as_signed(RowMask::kStride));
  const at::Tensor halves = h.unsqueeze(-1).view(at::kShort);
  halves.select(-1, 0).bitwise_xor_(halves.select(-1, 1));  // This is h ^= h >> 16.
  h.mul_(as_signed(RowMask::kMixers[0]));
  h.bitwise_xor_(at::bitwise_right_shift(h, 15).bitwise_and_(0x1ffff));
  // Adding 2^31 to both sides makes a signed comparison give the result of an unsigned one.
  constexpr uint32_t kHalfRange = 1U << 31;
  const uint32_t threshold = static_cast<uint32_t>(RowMask::at_rate(rate).threshold) << 8;
  return h.mul_(as_signed(RowMask::kMixers[1])).add_(as_signed(kHalfRange)).ge(as_signed(threshold + kHalfRange));
}

/// Multiplies its first input by a boolean mask and a factor. LibTorch's kernel for dropout's gradient does just that.
class MaskedScale final : public Op {
 public:
  explicit MaskedScale(double scale) : Op("dropout"), scale_(scale) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    saved = {inputs[1]};
    return at::native_dropout_backward(inputs[0], inputs[1], scale_);
  }
  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    return {at::native_dropout_backward(gradient, saved[0], scale_)};
  }

 private:
  double scale_;
};

}  // namespace

at::Tensor drop(const at::Tensor& x, double rate, const at::Tensor& keys, const at::Tensor& columns) {
  return apply(c10::make_intrusive<MaskedScale>(1 / (1 - rate)), {x, kept_elements(rate, keys, columns)});
}

}  // namespace stoker::kernels::gpu
