// The reference definitions of the operations in kernels/padded_ops.h.
#include "stoker/kernels/aten/ops.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::aten {
namespace {

at::Tensor dot_product_attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                                 const PaddedAttention& attention) {
  const auto& [scale, bias, causal, dropout] = attention;
  if (dropout.rate == 0 && q.is_cuda() && !(causal && bias.defined()))
    return at::scaled_dot_product_attention(q, k, v, bias.defined() ? std::optional(bias.to(q.dtype())) : std::nullopt,
                                            0, causal, scale);

  at::Tensor scores = to_fp32(at::matmul(q, k.transpose(2, 3))) * scale;
  if (bias.defined()) scores = scores + bias;
  if (causal)
    scores = scores.masked_fill(at::ones({q.size(2), k.size(2)}, q.options().dtype(at::kBool)).triu(1), -HUGE_VAL);
  const at::Tensor sees_nothing = scores.isneginf().all(3, /*keepdim=*/true);
  at::Tensor p = scores.masked_fill(sees_nothing, 0).softmax(3).masked_fill(sees_nothing, 0).to(q.dtype());
  if (dropout.rate > 0) {
    const at::Tensor heads = at::arange(q.size(1), at::kLong).unsqueeze(1) * int64_t{RowMask().for_head(1).key};
    const at::Tensor keys = (dropout.keys.view({q.size(0), 1, q.size(2)}) + heads) & int64_t{0xffffffff};
    p = kernels::dropout(p.flatten(0, 2), {dropout.rate, keys.flatten()}).view_as(p);
  }
  return at::matmul(p, v);
}

LstmState lstm(const LstmState& input, const Tensors& parameters) {
  const auto [sequence, hidden, cell] =
      at::lstm(to_fp32(input.sequence), {input.hidden, input.cell}, parameters, /*has_biases=*/true, /*num_layers=*/1,
               /*dropout=*/0, /*train=*/at::GradMode::is_enabled(), /*bidirectional=*/parameters.size() == 8,
               /*batch_first=*/false);
  return {sequence, hidden, cell};
}

}  // namespace

void add_padded_kernels(KernelTable& table) {
  table.dot_product_attention = dot_product_attention;
  table.lstm = lstm;
}

}  // namespace stoker::kernels::aten
