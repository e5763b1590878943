#include "stoker/kernels/gpu/cuda/elementwise.h"
#include "stoker/kernels/gpu/launch.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::gpu {
namespace {

/// Returns one view of tensors that follow each other in memory, joined along their first dimension. The result is
/// undefined if they do not, or if one of them is undefined.
at::Tensor joined_view(const Tensors& parts) {
  const at::Tensor& first = parts.front();
  int64_t rows = 0;
  int64_t elements = 0;
  for (const at::Tensor& part : parts) {
    if (!part.defined() || !part.is_contiguous() || !part.is_alias_of(first) ||
        part.storage_offset() != first.storage_offset() + elements)
      return {};
    rows += part.size(0);
    elements += part.numel();
  }
  std::vector<int64_t> shape = first.sizes().vec();
  shape.front() = rows;
  return first.as_strided({elements}, {1}).view(shape);
}

at::Tensor joined(const Tensors& parts) {
  if (parts.size() == 1 || !parts.front().defined()) return parts.front();
  const at::Tensor view = joined_view(parts);
  return view.defined() ? view : at::cat(parts);
}

/// One or more linear layers on the same rows. The inputs are the rows, each layer's weight, and then each layer's
/// bias.
class FusedLinear final : public Op {
 public:
  FusedLinear(std::vector<Affine> layers, Activation activation)
      : Op("linear"), layers_(std::move(layers)), activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& x = inputs[0];
    const at::Tensor bias = joined({inputs.end() - std::ssize(layers_), inputs.end()});
    const at::Tensor z = at::linear(x, weight(x.scalar_type()), bias.defined() ? bias.to(x.dtype()) : bias);
    if (activation_ == Activation::kRelu) z.clamp_min_(0);
    saved = inputs;
    saved.push_back(activation_ == Activation::kNone ? at::Tensor() : z);
    return activation_ == Activation::kGelu ? at::gelu(z) : z;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor& x = saved.front();
    const at::Tensor& z = saved.back();
    const std::span parameters = std::span(saved).subspan(1, 2 * layers_.size());
    const bool trains_bias = std::ranges::any_of(
        parameters.last(layers_.size()), [](const at::Tensor& bias) { return bias.defined() && bias.requires_grad(); });
    const at::Tensor dz = z.defined() ? at::empty(z.sizes(), z.options()) : gradient;
    const at::Tensor bias_sums = trains_bias ? new_partial_sums(dz, 1) : at::Tensor();
    if (z.defined() || trains_bias) {
      launch(Grid::for_column_sums(dz),
             cuda::ActivationGradient{shape_of(dz), dense(gradient), dense(z), activation_ == Activation::kGelu,
                                      z.defined() ? dz : at::Tensor(), bias_sums});
    }

    Tensors gradients{wants_gradient(0) ? at::mm(dz, weight(x.scalar_type())) : at::Tensor()};
    accumulate(parameters.first(layers_.size()), dz, gradients,
               [&](const at::Tensor& sum, const at::Tensor& columns) { add_product(sum, columns.t(), x); });
    accumulate(parameters.last(layers_.size()), bias_sums, gradients,
               [](const at::Tensor& sum, const at::Tensor& columns) { add_partial_sums(sum, columns); });
    return gradients;
  }

 private:
  at::Tensor weight(at::ScalarType type) const {
    Tensors parts;
    for (const Affine& layer : layers_) parts.push_back(layer.weight.as(type));
    return joined(parts);
  }

  /// Calls `add(sum, columns)` to add each parameter's gradient from its layer's columns of `matrix`, or once for all
  /// of them if their gradients are adjacent. It appends what autograd gets to `gradients`.
  template <class Add>
  static void accumulate(std::span<const at::Tensor> parameters, const at::Tensor& matrix, Tensors& gradients,
                         const Add& add) {
    Tensors sums;
    for (const at::Tensor& parameter : parameters) {
      const GradientSink sink(parameter);
      sums.push_back(sink.buffer());
      gradients.push_back(sink.result());
    }
    if (const at::Tensor all = joined_view(sums); all.defined()) {
      add(all, matrix);
      return;
    }
    for (int64_t first = 0, i = 0; const at::Tensor& parameter : parameters) {
      if (!parameter.defined()) return;
      if (const at::Tensor& sum = sums[static_cast<size_t>(i++)]; sum.defined())
        add(sum, matrix.narrow(1, first, parameter.size(0)));
      first += parameter.size(0);
    }
  }

  std::vector<Affine> layers_;
  Activation activation_;
};

at::Tensor linear(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation) {
  Tensors inputs{x.dim() == 2 ? x : x.reshape({-1, x.size(-1)})};
  for (const Affine& layer : layers) inputs.push_back(layer.weight.tensor());
  for (const Affine& layer : layers) inputs.push_back(layer.bias);
  const at::Tensor y = kernels::apply(c10::make_intrusive<FusedLinear>(layers, activation), inputs);
  std::vector<int64_t> shape = x.sizes().vec();
  shape.back() = y.size(1);
  return x.dim() == 2 ? y : y.view(shape);
}

}  // namespace

void add_linear_kernel(KernelTable& table) { table.linear = linear; }

}  // namespace stoker::kernels::gpu
