#include "stoker/nn/transformer/lm_head.h"

#include "stoker/kernels/sequence_ops.h"

namespace stoker::nn {

Tensors lm_head(const at::Tensor& x, const Embedding& table, const at::Tensor& bias, const ForwardContext& context) {
  if (!context.labels) {
    const at::Tensor input = kernels::copy_to_tensor_group(x, table.rows().group);
    return {kernels::gather_from_tensor_group(kernels::linear(input, table.weight(), bias), table.rows())};
  }
  const TokenLabels& labels = *context.labels;
  const at::TensorOptions options = table.weight().tensor().options();
  const at::Tensor weights =
      labels.weights.defined() ? move_to(labels.weights, options) : at::ones({x.size(0)}, options);
  const kernels::Classification result = kernels::projected_cross_entropy(
      x, {table.weight(), bias}, move_to(labels.ids, options), weights, labels.smoothing, table.rows());
  const auto total = [&](const at::Tensor& values) { return (weights * values).sum(0, false, at::kDouble); };
  return TokenLoss{result.loss_sum, total(result.plain_losses), total(result.ranks.lt(1))}.tensors();
}

}  // namespace stoker::nn
