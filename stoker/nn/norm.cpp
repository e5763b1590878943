#include "stoker/nn/norm.h"

#include <numeric>

#include "stoker/nn/round.h"
#include "stoker/runtime/rehearsal.h"

namespace stoker::nn {

Norm::Norm(int64_t channels)
    : weight_(declare("weight", {channels}, Initializer::constant(1))),
      bias_(declare("bias", {channels}, Initializer::constant(0))) {}

at::Tensor Norm::forward(const at::Tensor& x, kernels::Activation activation, const at::Tensor& residual) {
  return normalize(x, {weight_, bias_, residual, activation});
}

BatchNorm::BatchNorm(int64_t channels, bool sync)
    : Norm(channels),
      sync_(sync),
      running_{register_buffer("running_mean", at::zeros({channels}, Rehearsal::device())),
               register_buffer("running_var", at::ones({channels}, Rehearsal::device()))},
      batches_(register_buffer("num_batches_tracked", at::zeros({}, at::kLong))) {}

at::Tensor BatchNorm::normalize(const at::Tensor& x, const kernels::NormTail& tail) {
  const kernels::SharedBatch* shared = sync_ ? Round::shared_batch() : nullptr;
  const int64_t samples = shared == nullptr ? x.size(0) : shared->samples;
  const bool from_batch = is_training() && samples * x.size(2) * x.size(3) > 1;
  if (from_batch) batches_.add_(1);
  if (from_batch && shared != nullptr) return kernels::sync_batch_norm(x, running_, *shared, tail);
  return kernels::batch_norm(x, running_, from_batch, tail);
}

at::Tensor GroupNorm::normalize(const at::Tensor& x, const kernels::NormTail& tail) {
  return kernels::group_norm(x, groups_, tail);
}

void NormOptions::describe(Fields& fields) {
  fields.add("norm", kind, "The normalisation after each convolution");
  fields.add("groups", groups, "For group norm; a layer uses the largest divisor of it that divides its width")
      .at_least(1);
}

std::shared_ptr<Norm> NormOptions::make(int64_t channels) const {
  if (kind == NormKind::kGroup) return std::make_shared<GroupNorm>(std::gcd(groups, channels), channels);
  return std::make_shared<BatchNorm>(channels, kind == NormKind::kSyncBatch);
}

}  // namespace stoker::nn
