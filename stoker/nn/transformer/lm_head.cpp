#include "stoker/nn/transformer/lm_head.h"

#include "stoker/kernels/precision.h"
#include "stoker/kernels/sequence_ops.h"
#include "stoker/kernels/sequence_parallel.h"

namespace stoker::nn {
namespace {

/// Returns the losses of all sequence ranks' rows.
kernels::TokenLosses gather_losses(const kernels::TokenLosses& own, const TokenSplit& split) {
  if (split.sequence().size() == 1) return own;
  const at::Tensor columns = at::stack({own.losses, own.ranks.to(own.losses.dtype()), own.plain_losses}, 1);
  const at::Tensor all = kernels::all_gather_rows(columns, split.count(), split.sequence());
  return {all.select(1, 0), all.detach().select(1, 1).to(at::kLong), all.detach().select(1, 2)};
}

}  // namespace

Tensors lm_head(const at::Tensor& x, const TokenSplit& split, const Embedding& table, const at::Tensor& bias,
                const ForwardContext& context) {
  if (!context.labels) {
    const at::Tensor input = kernels::copy_to_tensor_group(x, table.rows().group);
    const at::Tensor logits =
        kernels::gather_from_tensor_group(kernels::linear(input, table.weight(), bias), table.rows());
    return {kernels::all_gather_rows(logits, split.count(), split.sequence())};
  }
  const TokenLabels& labels = *context.labels;
  const at::TensorOptions options = x.options().dtype(kernels::full_type(x));
  const at::Tensor ids = move_to(split.narrow_to_tensor_group(labels.ids), options);
  const kernels::TokenLosses rows = gather_losses(
      kernels::projected_cross_entropy(x, {table.weight(), bias}, ids, labels.smoothing, table.rows()), split);
  if (labels.is_per_token) return {rows.losses};
  const at::Tensor weights =
      labels.weights.defined() ? move_to(labels.weights, options) : at::ones({labels.ids.numel()}, options);
  const auto total = [&](const at::Tensor& values) { return (weights * values).sum(0, false, at::kDouble); };
  return TokenLoss{(weights * rows.losses).sum(0), total(rows.plain_losses), total(rows.ranks.lt(1))}.tensors();
}

}  // namespace stoker::nn
