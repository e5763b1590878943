#include "stoker/kernels/padded_ops.h"

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/dispatch.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels {

at::Tensor dot_product_attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                                 PaddedAttention attention) {
  constexpr auto kOp = "dot_product_attention";
  if (q.dim() != 4 || k.dim() != 4 || k.size(2) == 0)
    throw Error("{}: the inputs must be [N, heads, length, D]; got {} and {}", kOp, q.sizes().vec(), k.sizes().vec());
  const std::array inputs{to_half(q), to_half(k), to_half(v)};
  for (const at::Tensor& x : std::span(inputs).last(2))
    expect(kOp, "the keys and values", x, {q.size(0), q.size(1), k.size(2), q.size(3)}, inputs[0].options());
  const auto& [rate, keys] = attention.dropout;
  if (rate < 0 || rate >= 1 || (rate > 0 && !keys.defined()))
    throw Error("{}: dropout needs keys, and a rate from 0 to below 1; got {}", kOp, rate);
  expect(kOp, "the dropout's keys", keys, {q.size(0) * q.size(2)}, at::kLong);
  if (attention.bias.defined())
    attention.bias = attention.bias.to(parameters_for(q)).expand({q.size(0), q.size(1), q.size(2), k.size(2)});
  return kernels_for(inputs[0]).dot_product_attention(inputs[0], inputs[1], inputs[2], attention);
}

LstmState lstm(const LstmState& input, const Tensors& parameters) {
  const at::Tensor& x = input.sequence;
  if (x.dim() != 3 || input.hidden.dim() != 3 || (parameters.size() != 4 && parameters.size() != 8))
    throw Error("lstm: the input must be [T, N, features], with 4 parameters for each direction; got {}",
                x.sizes().vec());
  const int64_t size = input.hidden.size(2);
  const LstmState state{x, to_fp32(input.hidden), to_fp32(input.cell)};
  for (const at::Tensor& tensor : {state.hidden, state.cell})
    expect("lstm", "the initial state", tensor, {std::ssize(parameters) / 4, x.size(1), size}, parameters_for(x));
  const std::array<std::vector<int64_t>, 4> shapes{{{4 * size, x.size(2)}, {4 * size, size}, {4 * size}, {4 * size}}};
  for (size_t i = 0; i < parameters.size(); ++i)
    expect("lstm", "a parameter", parameters[i], shapes[i % 4], parameters_for(x));
  return kernels_for(x).lstm(state, parameters);
}

}  // namespace stoker::kernels
