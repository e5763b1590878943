#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/gradients.h"

namespace stoker::kernels::cpu {
namespace {

class Linear final : public Op {
 public:
  explicit Linear(Activation activation) : Op("linear"), relu_(activation == Activation::kRelu) {}

  int64_t flops(const Tensors& inputs) const override { return 2 * inputs[0].size(0) * inputs[1].numel(); }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [weight, bias] = std::tie(inputs[1], inputs[2]);
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const at::Tensor factor = rounded(weight, x);
    at::Tensor y = x.new_empty({x.size(0), weight.size(0)});
    onednn::matmul(y, x, factor.t(), bias);
    if (relu_) y.clamp_min_(0);
    y = y.to(inputs[0].dtype());
    saved = {inputs[0], weight, bias, relu_ ? y : at::Tensor(), factor};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias, y, factor] = std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    const at::Tensor dy = onednn::multipliable(relu_ ? at::threshold_backward(gradient, y, 0) : gradient).contiguous();
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    at::Tensor dx;
    if (wants_gradient(0)) {
      dx = dy.new_empty(x.sizes());
      onednn::matmul(dx, dy, factor);
    }
    if (dweight.is_wanted()) onednn::matmul(dweight.buffer(), dy.t(), onednn::multipliable(x), {}, /*accumulate=*/true);
    if (dbias.is_wanted()) dbias.buffer().add_(dy.sum(0, false, at::kFloat));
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
