// Linear layers whose weights are not trained: the base of a LoRA model, and any language model while it generates.
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

/// One or more frozen layers on the same float32 rows, each of which may have an adapter. Every weight is read where
/// and as it is stored. The adapters' products are added into the same output and the same gradient, and one product
/// serves all of their `a` matrices.
///
/// The inputs are the rows, and then each layer's weight, bias, `a` and `b`.
class FrozenLinearOp final : public Op {
 public:
  explicit FrozenLinearOp(const std::vector<Affine>& layers) : Op("linear") {
    for (const Affine& layer : layers) {
      const int64_t rank = layer.adapter ? layer.adapter->a.tensor().size(0) : 0;
      const Range columns{width_, width_ + layer.weight.tensor().size(0)};
      parts_.push_back(
          {layer.weight, columns, {total_rank_, total_rank_ + rank}, layer.adapter ? layer.adapter->scale : 0});
      width_ = columns.end;
      total_rank_ += rank;
    }
  }

  int64_t flops(const Tensors& inputs) const override {
    int64_t weights = 0;
    for (const at::Tensor& input : std::span(inputs).subspan(1)) weights += input.dim() == 2 ? input.numel() : 0;
    return 2 * inputs[0].size(0) * weights;
  }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& x = inputs[0];
    const at::Tensor z = x.new_empty({x.size(0), width_});
    const at::Tensor low = total_rank_ > 0 ? x.new_empty({x.size(0), total_rank_}) : at::Tensor();
    if (low.defined()) multiply(low, x, stacked_a(inputs).t());
    for (size_t i = 0; const Part& part : parts_) {
      const auto [bias, a, b] = tensors_of(inputs, i++);
      project(columns_of(z, part.columns), x, part.weight, bias);
      if (a.defined()) add_product(columns_of(z, part.columns), columns_of(low, part.ranks).mul_(part.scale), b.t());
    }
    if (low.defined()) {
      saved = inputs;
      saved.push_back(low);
    }
    in_ = x.size(1);
    return z;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor dz = gradient.contiguous();
    const at::Tensor dx = wants_gradient(0) ? dz.new_empty({dz.size(0), in_}) : at::Tensor();
    for (const Part& part : parts_) {
      if (dx.defined()) project_back(dx, columns_of(dz, part.columns), part.weight, /*adds=*/part.columns.begin > 0);
    }
    Tensors gradients{dx};
    if (total_rank_ == 0) return gradients;

    const auto& [x, low] = std::tie(saved.front(), saved.back());
    const at::Tensor dlow = at::empty_like(low);
    for (size_t i = 0; const Part& part : parts_) {
      const auto [bias, a, b] = tensors_of(saved, i++);
      if (!a.defined()) continue;
      multiply(columns_of(dlow, part.ranks), columns_of(dz, part.columns), b);
      columns_of(dlow, part.ranks).mul_(part.scale);
    }
    if (dx.defined()) add_product(dx, dlow, stacked_a(saved));
    const at::Tensor da = product(dlow.t(), x);
    for (size_t i = 0; const Part& part : parts_) {
      const auto [bias, a, b] = tensors_of(saved, i++);
      const GradientSink a_sink(a);
      const GradientSink b_sink(b);
      if (a_sink.is_wanted()) a_sink.buffer().add_(slice(da, part.ranks));
      // The transposed product has long rows, which fill the vectors.
      if (b_sink.is_wanted())
        b_sink.buffer().add_(product(columns_of(low, part.ranks).t(), columns_of(dz, part.columns)).t());
      gradients.insert(gradients.end(), {at::Tensor(), at::Tensor(), a_sink.result(), b_sink.result()});
    }
    return gradients;
  }

 private:
  struct Part {
    Weight weight;
    Range columns;  ///< The layer's part of the output.
    Range ranks;    ///< Its adapter's part of the stacked `a` matrices.
    double scale;
  };

  static at::Tensor columns_of(const at::Tensor& matrix, Range columns) {
    return columns.size() == matrix.size(1) ? matrix : matrix.narrow(1, columns.begin, columns.size());
  }

  static at::Tensor product(const at::Tensor& a, const at::Tensor& b) {
    const at::Tensor result = a.new_empty({a.size(0), b.size(1)});
    multiply(result, a, b);
    return result;
  }

  /// Returns a layer's bias, `a` and `b`.
  static std::array<at::Tensor, 3> tensors_of(const Tensors& inputs, size_t layer) {
    return {inputs[4 * layer + 2], inputs[4 * layer + 3], inputs[4 * layer + 4]};
  }

  at::Tensor stacked_a(const Tensors& inputs) const {
    Tensors all;
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (const at::Tensor a = tensors_of(inputs, i)[1]; a.defined()) all.push_back(a);
    }
    return all.size() == 1 ? all.front() : at::cat(all);
  }

  std::vector<Part> parts_;
  int64_t in_ = 0;
  int64_t width_ = 0;
  int64_t total_rank_ = 0;
};

}  // namespace

bool suits_frozen_linear(const at::Tensor& x, const std::vector<Affine>& layers) {
  const auto is_trained = [](const at::Tensor& tensor) { return at::GradMode::is_enabled() && tensor.requires_grad(); };
  return x.dim() == 2 && x.scalar_type() == at::kFloat && std::ranges::none_of(layers, [&](const Affine& layer) {
           const auto& [weight, bias, adapter] = layer;
           return is_trained(weight.tensor()) || is_trained(bias) ||
                  (adapter && (adapter->dropout.rate > 0 || adapter->a.has_hook(Role::kDense) ||
                               adapter->b.has_hook(Role::kDense)));
         });
}

at::Tensor frozen_linear(const at::Tensor& x, const std::vector<Affine>& layers) {
  Tensors inputs{x.contiguous()};
  for (const auto& [weight, bias, adapter] : layers) {
    const LowRank low_rank = adapter.value_or(LowRank());
    inputs.insert(inputs.end(), {weight.tensor(), contiguous(bias), contiguous(low_rank.a.tensor()),
                                 contiguous(low_rank.b.tensor())});
  }
  return kernels::apply(c10::make_intrusive<FrozenLinearOp>(layers), inputs);
}

}  // namespace stoker::kernels::cpu
