#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

/// An activation function on a dense tensor with its dimensions in any order, which the output keeps.
class ActivationOp final : public Op {
 public:
  explicit ActivationOp(Activation activation) : Op("activation"), activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& x = inputs[0];
    const at::Tensor y = at::empty_like(x);
    for_each_run(x, [&](int64_t first, int64_t size) {
      simd_.activate(activation_, numbers(x, first), size, numbers(y, first));
    });
    saved = {activation_ == Activation::kRelu ? y : x};  // The next layer saves the output anyway.
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor& x = saved[0];
    const at::Tensor dx = at::empty_like(x);
    const at::Tensor& dy = gradient.strides() == x.strides() ? gradient : dx.copy_(gradient);
    for_each_run(x, [&](int64_t first, int64_t size) {
      simd_.activation_gradient(activation_, numbers(x, first), numbers(dy, first), size, numbers(dx, first));
    });
    return {dx};
  }

 private:
  template <class Body>
  static void for_each_run(const at::Tensor& x, const Body& body) {
    constexpr int64_t kRun = 4096;
    compute(x.device(), ceil_div(x.numel(), kRun), kRun,
            [&](int64_t run) { body(run * kRun, std::min(kRun, x.numel() - run * kRun)); });
  }

  const simd::RowKernels& simd_ = simd::row_kernels();
  Activation activation_;
};

}  // namespace

at::Tensor apply_activation(const at::Tensor& x, Activation activation) {
  return apply(c10::make_intrusive<ActivationOp>(activation), {x.is_non_overlapping_and_dense() ? x : x.clone()});
}

}  // namespace stoker::kernels::cpu
