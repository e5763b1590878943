#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/gradients.h"

namespace stoker::kernels::cpu {
namespace {

class Linear final : public Op {
 public:
  explicit Linear(Activation activation) : relu_(activation == Activation::kRelu) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    const at::Tensor y = at::empty({x.size(0), weight.size(0)});
    onednn::matmul(y, x, weight.t(), bias);
    if (relu_) y.relu_();
    saved = {x, weight, bias, relu_ ? y : at::Tensor()};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias, y] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const at::Tensor dy = (relu_ ? at::threshold_backward(gradient, y, 0) : gradient).contiguous();
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    at::Tensor dx;
    if (wants_gradient(0)) {
      dx = at::empty(x.sizes());
      onednn::matmul(dx, dy, weight);
    }
    if (dweight.is_wanted()) onednn::matmul(dweight.buffer(), dy.t(), x, {}, /*accumulate=*/true);
    if (dbias.is_wanted()) dbias.buffer().add_(dy.sum(0));
    return {dx, dweight.result(), dbias.result()};
  }

 private:
  bool relu_;
};

}  // namespace

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Activation activation) {
  if (x.dim() != 2) {
    std::vector<int64_t> shape = x.sizes().vec();
    shape.back() = weight.size(0);
    return cpu::linear(x.reshape({-1, x.size(-1)}), weight, bias, activation).view(shape);
  }
  return apply(c10::make_intrusive<Linear>(activation), {x.contiguous(), weight.contiguous(), contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
