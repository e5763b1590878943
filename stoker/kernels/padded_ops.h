#pragma once

#include "stoker/kernels/dropout.h"
#include "stoker/runtime/tensors.h"

/// Operations on batches of sequences that are padded to one length, as PyTorch's own layers take them.
namespace stoker::kernels {

/// The settings of `dot_product_attention`.
struct PaddedAttention {
  double scale = 1;     ///< The factor on each product of a query and a key.
  at::Tensor bias;      ///< It is added to the scores, and must expand to [N, heads, L, S]. It may be undefined.
  bool causal = false;  ///< Whether query i sees only the keys up to i.
  Dropout dropout;      ///< Applies to the probabilities, and has a key for each of the N × L queries.
};

/// Computes PyTorch's `scaled_dot_product_attention`, for `q` [N, heads, L, D] and for `k` and `v` [N, heads, S, D]. A
/// query whose bias is all -∞ gets zeros.
at::Tensor dot_product_attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                                 PaddedAttention attention);

/// What enters or leaves a layer of an LSTM with one or two directions.
struct LstmState {
  at::Tensor sequence;  ///< [T, N, features]
  at::Tensor hidden;    ///< [directions, N, H]
  at::Tensor cell;      ///< [directions, N, H]
};

/// Runs one layer of `torch.nn.LSTM`. `parameters` has `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh` for each
/// direction.
LstmState lstm(const LstmState& input, const Tensors& parameters);

}  // namespace stoker::kernels
