#include <numeric>

#include "stoker/base/error.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/simd/softmax.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::cpu {
namespace {

/// One pass over each row gives its loss, its gradient and the label's rank.
class CrossEntropy final : public Op {
 public:
  CrossEntropy(const at::Tensor& labels, double smoothing)
      : Op("cross_entropy"),
        labels_(labels.contiguous()),
        ranks_(at::empty_like(labels_)),
        smoothing_(static_cast<float>(smoothing)) {}

  const at::Tensor& ranks() const { return ranks_; }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& logits = inputs[0];
    const int64_t classes = logits.size(1);
    const at::Tensor gradient = at::empty_like(logits);
    std::vector<float> losses(static_cast<size_t>(logits.size(0)));
    compute(logits.device(), logits.size(0), 4 * classes, [&, &simd = simd::softmax_kernels()](int64_t row) {
      const int64_t label = labels_.data_ptr<int64_t>()[row];
      simd::RowScore score{.loss = 0, .rank = classes};
      if (label == kNoLabel) {
        std::fill_n(floats(gradient, row * classes), classes, 0.0F);
      } else if (label >= 0 && label < classes) {
        score = simd.cross_entropy(floats(logits, row * classes), classes, label, smoothing_,
                                   floats(gradient, row * classes));
      } else {
        throw Error("cross_entropy: labels must be from 0 to {}; got {}", classes - 1, label);
      }
      losses[static_cast<size_t>(row)] = score.loss;
      ranks_.data_ptr<int64_t>()[row] = score.rank;
    });
    saved = {gradient};
    return at::scalar_tensor(std::accumulate(losses.begin(), losses.end(), 0.0), at::kDouble).to(logits.options());
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override { return {saved[0] * gradient}; }

 private:
  at::Tensor labels_;
  at::Tensor ranks_;
  float smoothing_;
};

}  // namespace

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
  const auto op = c10::make_intrusive<CrossEntropy>(labels, smoothing);
  return {apply(op, {logits.contiguous()}), op->ranks()};
}

}  // namespace stoker::kernels::cpu
