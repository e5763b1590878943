#pragma once

#include "stoker/nn/embedding.h"
#include "stoker/nn/token_split.h"

namespace stoker::nn {

/// What a language-model head returns for labelled tokens. Each member is a scalar, summed over the rows with their
/// weights.
struct TokenLoss {
  at::Tensor loss;        ///< The cross-entropy to differentiate, with label smoothing.
  at::Tensor plain_loss;  ///< The cross-entropy without smoothing, in float64.
  at::Tensor correct;     ///< The rows whose label has the highest logit, in float64.

  /// Reads the first three of a model's outputs.
  static TokenLoss from(const Tensors& outputs) { return {outputs.at(0), outputs.at(1), outputs.at(2)}; }
  Tensors tensors() const { return {loss, plain_loss, correct}; }
};

/// Projects `x` [T, H] onto the vocabulary with `table` and with `bias` [V], which may be undefined.
///
/// With `context.labels`, it returns `TokenLoss::tensors` or each row's loss. The projection is then fused with the
/// loss, and under tensor parallelism the ranks never exchange logits. Without labels, it returns the logits [T, V].
///
/// `x` has only the tensor group's rows of `split`, and the result is that of all its rows.
Tensors lm_head(const at::Tensor& x, const TokenSplit& split, const Embedding& table, const at::Tensor& bias,
                const ForwardContext& context);

}  // namespace stoker::nn
