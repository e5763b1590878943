#include <cmath>
#include <cstring>

#include "stoker/base/error.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/cpu/simd/softmax.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::cpu {
namespace {

/// The base of the cross-entropy operations. For each row of logits it computes the loss, the gradient, and the label's
/// position among the sorted logits.
class Loss : public Op {
 public:
  Classification with(at::Tensor loss_sum) const { return {std::move(loss_sum), ranks_, plain_losses_}; }

 protected:
  Loss(std::string_view name, const at::Tensor& labels, double smoothing, Division classes)
      : Op(name),
        labels_(labels.contiguous()),
        ranks_(at::empty_like(labels_)),
        plain_losses_(at::empty_like(labels_, at::kFloat)),
        smoothing_(static_cast<float>(smoothing)),
        classes_(std::move(classes)) {}

  /// Returns the losses [rows] for `logits` [rows, this rank's classes], and writes their gradient to `gradient`, which
  /// may be `logits` itself. If `narrowed` is defined, it receives a copy of the gradient in its own type.
  at::Tensor score(const at::Tensor& logits, const at::Tensor& gradient, const at::Tensor& narrowed = {}) const {
    const int64_t rows = logits.size(0);
    const int64_t width = logits.size(1);
    const auto each_row = [&](const auto& body) { compute(logits.device(), rows, 4 * width, body); };
    const at::Tensor own_logits = reduce_from_tensor_group(logits_of_labels(logits), classes_.group);
    const at::Tensor losses = logits.new_empty({rows});
    at::Tensor sums = logits.new_empty({rows, kSums});
    const auto exponentiate = [&](int64_t row) {
      const simd::RowSums own = simd_.exponentiate(floats(logits, row * width), width, label(row) - classes_.own.begin,
                                                   *floats(own_logits, row), floats(gradient, row * width));
      std::memcpy(floats(sums, row * kSums), &own, sizeof own);
    };
    const auto finish = [&](int64_t row) {
      *floats(losses, row) = conclude(row, sums, *floats(own_logits, row), floats(gradient, row * width));
      if (narrowed.defined())
        simd::row_kernels().copy(floats(gradient, row * width), width, numbers(narrowed, row * width));
    };

    if (classes_.is_divided()) {
      each_row(exponentiate);
      sums = all_gather_stacked(sums, classes_.group);
      each_row(finish);
    } else {
      each_row([&](int64_t row) {  // Do both passes together, while the row is still in the cache.
        exponentiate(row);
        finish(row);
      });
    }
    return losses;
  }

 private:
  static constexpr int64_t kSums = sizeof(simd::RowSums) / sizeof(float);

  int64_t label(int64_t row) const { return labels_.data_ptr<int64_t>()[row]; }

  /// Returns the logit of each row's label, or zero if another tensor-parallel rank holds that class.
  at::Tensor logits_of_labels(const at::Tensor& logits) const {
    const at::Tensor picked = logits.new_empty({logits.size(0)});
    compute(logits.device(), logits.size(0), 1, [&](int64_t row) {
      if (label(row) != kNoLabel && !Range{0, classes_.whole}.contains(label(row)))
        throw Error("cross_entropy: labels must be from 0 to {}; got {}", classes_.whole - 1, label(row));
      const int64_t place = row * logits.size(1) + label(row) - classes_.own.begin;
      *floats(picked, row) = classes_.own.contains(label(row)) ? *floats(logits, place) : 0;
    });
    return picked;
  }

  /// Combines the ranks' partial sums for a row, and turns its exponentials into the gradient. Returns the row's loss.
  float conclude(int64_t row, const at::Tensor& sums, float own_logit, float* gradient) const {
    const int64_t width = classes_.own.size();
    if (label(row) == kNoLabel) {
      std::fill_n(gradient, width, 0.0F);
      ranks_.data_ptr<int64_t>()[row] = classes_.whole;
      return *floats(plain_losses_, row) = 0;
    }
    const int64_t parts = classes_.group.size();
    const auto part = [&](int64_t rank) {
      simd::RowSums one{};
      std::memcpy(&one, floats(sums, (rank * labels_.numel() + row) * kSums), sizeof one);
      return one;
    };
    simd::RowSums all{.peak = part(0).peak};
    for (int64_t rank = 1; rank < parts; ++rank) all.peak = std::max(all.peak, part(rank).peak);
    for (int64_t rank = 0; rank < parts; ++rank) {
      const simd::RowSums one = part(rank);
      const auto count = static_cast<float>(Range{0, classes_.whole}.part(rank, parts).size());
      all.exponentials += one.exponentials * std::exp(one.peak - all.peak);
      all.logits += one.logits + count * (one.peak - all.peak);
      all.beaten += one.beaten;
    }

    const float share = smoothing_ / static_cast<float>(classes_.whole);
    simd_.rescale(gradient, width, std::exp(part(classes_.group.rank()).peak - all.peak) / all.exponentials, share);
    if (classes_.own.contains(label(row))) gradient[label(row) - classes_.own.begin] -= 1 - smoothing_;
    ranks_.data_ptr<int64_t>()[row] = classes_.whole - 1 - static_cast<int64_t>(all.beaten);
    *floats(plain_losses_, row) = std::log(all.exponentials) - (own_logit - all.peak);
    // The last term is computed even without smoothing, because it propagates a NaN in any logit to the loss.
    return std::log(all.exponentials) - (1 - smoothing_) * (own_logit - all.peak) - share * all.logits;
  }

  const simd::SoftmaxKernels& simd_ = simd::softmax_kernels();
  at::Tensor labels_;
  at::Tensor ranks_;
  at::Tensor plain_losses_;
  float smoothing_;
  Division classes_;
};

class CrossEntropy final : public Loss {
 public:
  CrossEntropy(const at::Tensor& labels, double smoothing, int64_t classes)
      : Loss("cross_entropy", labels, smoothing, Division::none(classes)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    saved = {at::empty_like(inputs[0])};
    return score(inputs[0], saved[0]).sum(0);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override { return {saved[0] * gradient}; }
};

/// A linear layer fused with cross-entropy. The logits are by far the largest tensor, so they are overwritten with
/// their gradient and never scaled. The upstream gradient and the row weights (`shares`) scale the smaller side of each
/// matrix product instead.
class ProjectedCrossEntropy final : public Loss {
 public:
  ProjectedCrossEntropy(Weight weight, const at::Tensor& labels, double smoothing, const Division& classes)
      : Loss("linear + loss", labels, smoothing, classes), weight_(std::move(weight)) {}

  int64_t flops(const Tensors& inputs) const override { return 2 * inputs[0].size(0) * inputs[1].numel(); }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [weight, bias, shares] = std::tie(inputs[1], inputs[2], inputs[3]);
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const at::Tensor logits = weight.new_empty({x.size(0), weight.size(0)});
    multiply(logits, x, weight_.as(x.scalar_type()).contiguous().t(), bias);
    const at::Tensor narrowed = x.dtype() == logits.dtype() ? at::Tensor() : x.new_empty(logits.sizes());
    const at::Tensor losses = score(logits, logits, narrowed);
    saved = {x, weight, bias, shares, narrowed.defined() ? narrowed : logits};
    return losses.mul_(shares).sum(0);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias, dlogits] = std::tie(saved[0], saved[1], saved[2], saved[4]);
    const at::Tensor scales = (saved[3] * gradient).unsqueeze(1);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted()) add_product(dweight.buffer(), dlogits.t(), (x * scales).to(x.dtype()));
    if (dbias.is_wanted()) add_product(dbias.buffer().view({1, -1}), scales.view({1, -1}).to(x.dtype()), dlogits);
    const at::Tensor dx = weight.new_empty(x.sizes());
    multiply(dx, dlogits, weight_.as(x.scalar_type()).contiguous());
    return {dx.mul_(scales), dweight.result(), dbias.result()};
  }

 private:
  Weight weight_;
};

}  // namespace

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
  const auto op = c10::make_intrusive<CrossEntropy>(labels, smoothing, logits.size(1));
  return op->with(apply(op, {logits.contiguous()}));
}

Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing, const Division& classes) {
  const auto op = c10::make_intrusive<ProjectedCrossEntropy>(projection.weight, labels, smoothing, classes);
  return op->with(apply(
      op, {x.contiguous(), projection.weight.tensor().contiguous(), contiguous(projection.bias), shares.detach()}));
}

}  // namespace stoker::kernels::cpu
