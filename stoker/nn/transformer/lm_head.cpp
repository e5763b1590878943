#include "stoker/nn/transformer/lm_head.h"

#include "stoker/kernels/precision.h"
#include "stoker/kernels/sequence_ops.h"

namespace stoker::nn {

Tensors lm_head(const at::Tensor& x, const Embedding& table, const at::Tensor& bias, const ForwardContext& context) {
  if (!context.labels) {
    const at::Tensor input = kernels::copy_to_tensor_group(x, table.rows().group);
    return {kernels::gather_from_tensor_group(kernels::linear(input, table.weight(), bias), table.rows())};
  }
  const TokenLabels& labels = *context.labels;
  const at::TensorOptions options = x.options().dtype(kernels::full_type(x));
  const kernels::TokenLosses rows = kernels::projected_cross_entropy(
      x, {table.weight(), bias}, move_to(labels.ids, options), labels.smoothing, table.rows());
  if (labels.is_per_token) return {rows.losses};
  const at::Tensor weights =
      labels.weights.defined() ? move_to(labels.weights, options) : at::ones({x.size(0)}, options);
  const auto total = [&](const at::Tensor& values) { return (weights * values).sum(0, false, at::kDouble); };
  return TokenLoss{(weights * rows.losses).sum(0), total(rows.plain_losses), total(rows.ranks.lt(1))}.tensors();
}

}  // namespace stoker::nn
