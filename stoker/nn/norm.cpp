#include "stoker/nn/norm.h"

#include <numeric>

#include "stoker/runtime/dry_run.h"

namespace stoker::nn {

Norm::Norm(int64_t channels, bool is_trained)
    : weight_(is_trained ? declare("weight", {channels}, Initializer::constant(1)).tensor()
                         : register_buffer("weight", at::ones({channels}, DryRun::device()))),
      bias_(is_trained ? declare("bias", {channels}, Initializer::constant(0)).tensor()
                       : register_buffer("bias", at::zeros({channels}, DryRun::device()))) {}

at::Tensor Norm::forward(const at::Tensor& x, const ForwardContext& context, kernels::Activation activation,
                         const at::Tensor& residual) {
  return normalize(x, context, {weight_, bias_, residual, activation});
}

at::Tensor Norm::forward(const at::Tensor& x, kernels::Activation activation, const at::Tensor& residual) {
  if (is_collective() && is_training())
    throw Error("a synchronised BatchNorm needs to know its ranks; pass the block's ForwardContext to its forward");
  return forward(x, ForwardContext(), activation, residual);
}

BatchNorm::BatchNorm(int64_t channels, bool sync, bool is_trained)
    : Norm(channels, is_trained),
      sync_(sync),
      running_{register_buffer("running_mean", at::zeros({channels}, DryRun::device())),
               register_buffer("running_var", at::ones({channels}, DryRun::device()))},
      batches_(register_buffer("num_batches_tracked", at::zeros({}, at::kLong))) {}

at::Tensor BatchNorm::normalize(const at::Tensor& x, const ForwardContext& context,
                                const kernels::NormEpilogue& epilogue) {
  const bool is_shared = sync_ && context.mesh.data.size() > 1;
  const int64_t samples = is_shared ? context.samples : x.size(0);
  const bool from_batch = is_training() && samples * x.size(2) * x.size(3) > 1;
  if (from_batch) batches_.add_(1);
  if (from_batch && is_shared) return kernels::sync_batch_norm(x, running_, {context.mesh.data, samples}, epilogue);
  return kernels::batch_norm(x, running_, from_batch, epilogue);
}

at::Tensor GroupNorm::normalize(const at::Tensor& x, const ForwardContext& /*context*/,
                                const kernels::NormEpilogue& epilogue) {
  return kernels::group_norm(x, groups_, epilogue);
}

void NormOptions::describe(Fields& fields) {
  fields.add(
      "norm", kind,
      "The normalisation after each convolution. batch uses each rank's micro-batch, sync_batch uses that of all "
      "ranks, and group does not depend on the batch");
  fields
      .add("groups", groups,
           "The number of groups for norm: group. A layer uses the greatest common divisor of this and its channels")
      .at_least(1);
}

std::shared_ptr<Norm> NormOptions::make(int64_t channels) const {
  if (kind == NormKind::kGroup) return std::make_shared<GroupNorm>(std::gcd(groups, channels), channels);
  return std::make_shared<BatchNorm>(channels, kind == NormKind::kSyncBatch);
}

}  // namespace stoker::nn
