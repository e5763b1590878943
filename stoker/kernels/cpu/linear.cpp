#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/gradients.h"

namespace stoker::kernels::cpu {
namespace {

/// Its inputs are the rows, and then the weight and the bias of each layer.
class Linear final : public Op {
 public:
  explicit Linear(Activation activation) : Op("linear"), activation_(activation) {}

  int64_t flops(const Tensors& inputs) const override {
    int64_t weights = 0;
    for (size_t i = 1; i < inputs.size(); i += 2) weights += inputs[i].numel();
    return 2 * inputs[0].size(0) * weights;
  }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const at::Tensor weight = stacked(inputs, 1, x);
    at::Tensor z = x.new_empty({x.size(0), weight.size(0)});
    multiply(z, x, weight.t(), stacked(inputs, 2, inputs[1]));
    z = z.to(inputs[0].dtype());
    if (activation_ == Activation::kRelu) z.clamp_min_(0);
    saved = inputs;
    saved.push_back(activation_ == Activation::kNone ? at::Tensor() : z);
    if (activation_ != Activation::kGelu) return z;

    const at::Tensor y = at::empty_like(z);
    compute(z.device(), z.size(0), 4 * z.size(1), [&, width = z.size(1)](int64_t row) {
      simd_.gelu(numbers(z, row * width), width, numbers(y, row * width));
    });
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const Tensors inputs(saved.begin(), saved.end() - 1);
    const at::Tensor dy = gradient.contiguous();
    const at::Tensor& z = saved.back();
    at::Tensor dz = z.defined() ? at::empty_like(dy) : dy;
    const auto through_activation = activation_ == Activation::kGelu ? simd_.gelu_gradient : simd_.relu_gradient;
    const at::Tensor dbiases = column_sums(dz, [&](int64_t row) {
      if (z.defined()) through_activation(numbers(z, row), numbers(dy, row), z.size(1), numbers(dz, row));
    });
    dz = onednn::multipliable(dz);
    const at::Tensor x = onednn::multipliable(inputs[0]);
    Tensors gradients{wants_gradient(0) ? at::empty_like(x) : at::Tensor()};
    if (wants_gradient(0)) multiply(gradients[0], dz, stacked(inputs, 1, x));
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
  /// All weights or all biases, in the type of `like`.
  static at::Tensor stacked(const Tensors& inputs, size_t first, const at::Tensor& like) {
    Tensors parts;
    for (size_t i = first; i < inputs.size(); i += 2) parts.push_back(rounded(inputs[i], like));
    return parts.size() == 1 ? parts.front() : at::cat(parts);
  }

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
  for (const auto& [weight, bias] : layers) inputs.insert(inputs.end(), {weight.contiguous(), contiguous(bias)});
  return kernels::apply(c10::make_intrusive<Linear>(activation), inputs);
}

}  // namespace stoker::kernels::cpu
