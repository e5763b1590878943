#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::cpu {
namespace {

/// One or more linear layers on the same rows. The inputs are the rows, and then the weight and the bias of each layer.
class LinearOp final : public Op {
 public:
  LinearOp(std::vector<Affine> layers, Activation activation)
      : Op("linear"), layers_(std::move(layers)), activation_(activation) {}

  int64_t flops(const Tensors& inputs) const override {
    int64_t weights = 0;
    for (size_t i = 1; i < inputs.size(); i += 2) weights += inputs[i].numel();
    return 2 * inputs[0].size(0) * weights;
  }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const at::Tensor weight = stacked_weights(x.scalar_type());
    at::Tensor z = x.new_empty({x.size(0), weight.size(0)});
    multiply(z, x, weight.t(), stacked_biases());
    z = z.to(inputs[0].dtype());
    if (activation_ == Activation::kRelu) z.clamp_min_(0);
    saved = inputs;
    saved.push_back(activation_ == Activation::kNone ? at::Tensor() : z);
    if (activation_ != Activation::kGelu) return z;

    const at::Tensor y = at::empty_like(z);
    compute(z.device(), z.size(0), 4 * z.size(1), [&, width = z.size(1)](int64_t row) {
      simd_.activate(activation_, numbers(z, row * width), width, numbers(y, row * width));
    });
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const Tensors inputs(saved.begin(), saved.end() - 1);
    const at::Tensor dy = gradient.contiguous();
    const at::Tensor& z = saved.back();
    at::Tensor dz = z.defined() ? at::empty_like(dy) : dy;
    const at::Tensor dbiases = column_sums(dz, [&](int64_t row) {
      if (z.defined())
        simd_.activation_gradient(activation_, numbers(z, row), numbers(dy, row), z.size(1), numbers(dz, row));
    });
    dz = onednn::multipliable(dz);
    const at::Tensor x = onednn::multipliable(inputs[0]);
    Tensors gradients{wants_gradient(0) ? at::empty_like(x) : at::Tensor()};
    if (wants_gradient(0)) multiply(gradients[0], dz, stacked_weights(x.scalar_type()));
    int64_t first = 0;
    for (size_t i = 1; i < inputs.size(); i += 2) {
      const at::Tensor own = dz.narrow(1, first, inputs[i].size(0));
      const GradientSink dweight(inputs[i]);
      const GradientSink dbias(inputs[i + 1]);
      if (dweight.is_wanted()) add_product(dweight.buffer(), own.t(), x);
      if (dbias.is_wanted()) dbias.buffer().add_(dbiases.narrow(0, first, own.size(1)));
      gradients.insert(gradients.end(), {dweight.result(), dbias.result()});
      first += own.size(1);
    }
    return gradients;
  }

 private:
  at::Tensor stacked_weights(at::ScalarType type) const {
    Tensors parts;
    for (const Affine& layer : layers_) parts.push_back(layer.weight.as(type).contiguous());
    return parts.size() == 1 ? parts.front() : at::cat(parts);
  }

  at::Tensor stacked_biases() const {
    Tensors parts;
    for (const Affine& layer : layers_) parts.push_back(contiguous(layer.bias));
    return parts.size() == 1 || !parts.front().defined() ? parts.front() : at::cat(parts);
  }

  std::vector<Affine> layers_;
  const simd::RowKernels& simd_ = simd::row_kernels();
  Activation activation_;
};

}  // namespace

at::Tensor linear(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation) {
  if (x.dim() != 2) {
    std::vector<int64_t> shape = x.sizes().vec();
    shape.back() = -1;
    return cpu::linear(x.reshape({-1, x.size(-1)}), layers, activation).view(shape);
  }
  Tensors inputs{x.contiguous()};
  for (const Affine& layer : layers)
    inputs.insert(inputs.end(), {layer.weight.tensor().contiguous(), contiguous(layer.bias)});
  return kernels::apply(c10::make_intrusive<LinearOp>(layers, activation), inputs);
}

}  // namespace stoker::kernels::cpu
