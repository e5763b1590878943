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
  const at::Tensor& ranks() const { return ranks_; }
  const at::Tensor& plain_losses() const { return plain_losses_; }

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
/// their gradient and never scaled. Each row's upstream gradient scales the smaller side of each matrix product
/// instead.
///
/// If the layer is frozen, the forward pass goes on to the gradient of the rows, and keeps only that. Otherwise it
/// keeps the logits' gradient, unless `recomputes` has the backward pass compute it again.
class ProjectedCrossEntropy final : public Loss {
 public:
  ProjectedCrossEntropy(Weight weight, const at::Tensor& labels, double smoothing, const Division& classes,
                        bool recomputes)
      : Loss("linear + loss", labels, smoothing, classes), weight_(std::move(weight)), recomputes_(recomputes) {}

  int64_t flops(const Tensors& inputs) const override { return 2 * inputs[0].size(0) * inputs[1].numel(); }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const auto [losses, dlogits] = evaluate(x, inputs[2]);
    if (!is_frozen()) {
      saved = {x, inputs[1], inputs[2], recomputes_ ? at::Tensor() : dlogits};
    } else if (wants_gradient(0)) {
      saved = {gradient_of_rows(dlogits)};
    }
    return losses;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor scales = gradient.unsqueeze(1);
    if (is_frozen()) return {saved[0] * scales};
    const auto& [x, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dlogits = recomputes_ ? evaluate(x, bias).second : saved[3];
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted()) add_product(dweight.buffer(), dlogits.t(), (x * scales).to(x.dtype()));
    if (dbias.is_wanted())
      add_product(dbias.buffer().view({1, -1}), gradient.to(x.dtype()).contiguous().view({-1, 1}).t(), dlogits);
    return {gradient_of_rows(dlogits).mul_(scales), dweight.result(), dbias.result()};
  }

 private:
  bool is_frozen() const { return !wants_gradient(1) && !wants_gradient(2); }

  /// Returns the losses [T], and the gradient of each with respect to its logits [T, V] in the type of `x`.
  std::pair<at::Tensor, at::Tensor> evaluate(const at::Tensor& x, const at::Tensor& bias) const {
    const at::Tensor logits = x.new_empty({x.size(0), weight_.tensor().size(0)}, at::kFloat);
    project(logits, x, weight_, bias);
    const at::Tensor narrowed = x.dtype() == logits.dtype() ? at::Tensor() : x.new_empty(logits.sizes());
    return {score(logits, logits, narrowed), narrowed.defined() ? narrowed : logits};
  }

  at::Tensor gradient_of_rows(const at::Tensor& dlogits) const {
    const at::Tensor dx = dlogits.new_empty({dlogits.size(0), weight_.tensor().size(1)}, at::kFloat);
    project_back(dx, dlogits, weight_, /*adds=*/false);
    return dx;
  }

  Weight weight_;
  bool recomputes_;
};

}  // namespace

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
  const auto op = c10::make_intrusive<CrossEntropy>(labels, smoothing, logits.size(1));
  return {apply(op, {logits.contiguous()}), op->ranks()};
}

TokenLosses projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                    double smoothing, const Division& classes) {
  // A chunk has at most 67 MB of logits. It may have 268 MB if the layer is trained, since chunks then cost a product.
  const bool is_trained = at::GradMode::is_enabled() && projection.weight.tensor().requires_grad();
  const int64_t count = std::min(x.size(0), ceil_div(x.size(0) * classes.whole, int64_t{1} << (is_trained ? 26 : 24)));
  const int64_t rows = ceil_div(x.size(0), count);
  std::array<Tensors, 3> parts;
  for (int64_t first = 0; const at::Tensor& chunk : count == 1 ? Tensors{x} : x.split(rows)) {
    const auto op = c10::make_intrusive<ProjectedCrossEntropy>(
        projection.weight, labels.narrow(0, first, chunk.size(0)), smoothing, classes, /*recomputes=*/count > 1);
    parts[0].push_back(apply(op, {chunk.contiguous(), projection.weight.tensor(), contiguous(projection.bias)}));
    parts[1].push_back(op->ranks());
    parts[2].push_back(op->plain_losses());
    first += chunk.size(0);
  }
  const auto joined = [](const Tensors& all) { return all.size() == 1 ? all.front() : at::cat(all); };
  return {joined(parts[0]), joined(parts[1]), joined(parts[2])};
}

}  // namespace stoker::kernels::cpu
