#include "stoker/base/error.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/softmax.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/gradients.h"

namespace stoker::kernels::cpu {
namespace {

/// One pass over each row of logits gives its loss, its gradient and the label's rank.
class Loss : public Op {
 public:
  Classification with(at::Tensor loss_sum) const { return {std::move(loss_sum), ranks_, plain_losses_}; }

 protected:
  Loss(std::string_view name, const at::Tensor& labels, double smoothing)
      : Op(name),
        labels_(labels.contiguous()),
        ranks_(at::empty_like(labels_)),
        plain_losses_(at::empty_like(labels_, at::kFloat)),
        smoothing_(static_cast<float>(smoothing)) {}

  /// Each row's loss. `gradient` may be `logits` itself.
  at::Tensor score(const at::Tensor& logits, const at::Tensor& gradient) const {
    const int64_t classes = logits.size(1);
    const at::Tensor losses = logits.new_empty({logits.size(0)});
    compute(logits.device(), logits.size(0), 4 * classes, [&, &simd = simd::softmax_kernels()](int64_t row) {
      const int64_t label = labels_.data_ptr<int64_t>()[row];
      simd::RowScore result{.loss = 0, .plain_loss = 0, .rank = classes};
      if (label == kNoLabel) {
        std::fill_n(floats(gradient, row * classes), classes, 0.0F);
      } else if (label >= 0 && label < classes) {
        result = simd.cross_entropy(floats(logits, row * classes), classes, label, smoothing_,
                                    floats(gradient, row * classes));
      } else {
        throw Error("cross_entropy: labels must be from 0 to {}; got {}", classes - 1, label);
      }
      *floats(losses, row) = result.loss;
      *floats(plain_losses_, row) = result.plain_loss;
      ranks_.data_ptr<int64_t>()[row] = result.rank;
    });
    return losses;
  }

 private:
  at::Tensor labels_;
  at::Tensor ranks_;
  at::Tensor plain_losses_;
  float smoothing_;
};

class CrossEntropy final : public Loss {
 public:
  CrossEntropy(const at::Tensor& labels, double smoothing) : Loss("cross_entropy", labels, smoothing) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    saved = {at::empty_like(inputs[0])};
    return score(inputs[0], saved[0]).sum(0);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override { return {saved[0] * gradient}; }
};

/// The logits are by far the largest tensor here. They turn into their gradient in place, and are never scaled:
/// the upstream gradient and the shares go onto the small side of each product.
class ProjectedCrossEntropy final : public Loss {
 public:
  ProjectedCrossEntropy(const at::Tensor& labels, double smoothing) : Loss("linear + loss", labels, smoothing) {}

  int64_t flops(const Tensors& inputs) const override { return 2 * inputs[0].size(0) * inputs[1].numel(); }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [weight, bias, shares] = std::tie(inputs[1], inputs[2], inputs[3]);
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const at::Tensor logits = weight.new_empty({x.size(0), weight.size(0)});
    onednn::matmul(logits, x, rounded(weight, x).t(), bias);
    const at::Tensor losses = score(logits, logits);
    saved = {x, weight, bias, shares, logits.to(x.dtype())};
    return losses.mul_(shares).sum(0);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias, dlogits] = std::tie(saved[0], saved[1], saved[2], saved[4]);
    const at::Tensor scales = (saved[3] * gradient).unsqueeze(1);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted())
      onednn::matmul(dweight.buffer(), dlogits.t(), (x * scales).to(x.dtype()), {}, /*accumulate=*/true);
    if (dbias.is_wanted())
      onednn::matmul(dbias.buffer().view({1, -1}), scales.view({1, -1}).to(x.dtype()), dlogits, {},
                     /*accumulate=*/true);
    const at::Tensor dx = weight.new_empty(x.sizes());
    onednn::matmul(dx, dlogits, rounded(weight, x));
    return {dx.mul_(scales), dweight.result(), dbias.result()};
  }
};

}  // namespace

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
  const auto op = c10::make_intrusive<CrossEntropy>(labels, smoothing);
  return op->with(apply(op, {logits.contiguous()}));
}

Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing) {
  const auto op = c10::make_intrusive<ProjectedCrossEntropy>(labels, smoothing);
  return op->with(
      apply(op, {x.contiguous(), projection.weight.contiguous(), contiguous(projection.bias), shares.detach()}));
}

}  // namespace stoker::kernels::cpu
