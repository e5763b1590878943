#include "stoker/kernels/across_ranks.h"

#include "stoker/kernels/op.h"

namespace stoker::kernels {
namespace {

/// Every rank's result depends on every rank's input alike, so the gradient is a sum over the ranks too.
class SumOverRanks final : public Op {
 public:
  explicit SumOverRanks(Group group) : Op("sum_over_ranks"), group_(std::move(group)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override { return sum(inputs[0]); }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override { return {sum(gradient)}; }

 private:
  at::Tensor sum(const at::Tensor& own) const {
    at::Tensor total = own.clone(at::MemoryFormat::Contiguous);
    group_.all_reduce(total)->wait();
    return total;
  }

  Group group_;
};

}  // namespace

at::Tensor batch_norm_across_ranks(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                                   const NormTail& tail) {
  const auto count = static_cast<double>(batch.samples * x.size(2) * x.size(3));
  const auto mean_of = [&](const at::Tensor& values) {
    return apply(c10::make_intrusive<SumOverRanks>(batch.group), {values.sum({0, 2, 3})}) / count;
  };
  const auto by_channel = [](const at::Tensor& values) { return values.view({-1, 1, 1}); };

  const at::Tensor mean = mean_of(x);
  const at::Tensor deviation = x - by_channel(mean);
  const at::Tensor variance = mean_of(deviation.square());
  running.mean.lerp_(mean.detach(), running.momentum);
  running.variance.lerp_(variance.detach() * (count / (count - 1)), running.momentum);
  return at::addcmul(by_channel(tail.bias), deviation, by_channel(tail.weight * at::rsqrt(variance + kNormEpsilon)));
}

}  // namespace stoker::kernels
