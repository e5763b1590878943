#include "stoker/kernels/aten/padded_attention.h"

#include <cmath>

#include "stoker/kernels/precision.h"
#include "stoker/kernels/row_mask.h"

namespace stoker::kernels::aten {

Tensors pad_heads(const at::Tensor& x, const SequenceLayout& layout, int64_t parts, int64_t heads) {
  const at::Tensor padded = layout.is_uniform() ? x : at::embedding(x, layout.padding_on(x.device()).rows);
  return padded.reshape({layout.count(), layout.longest(), parts, heads, x.size(1) / parts / heads})
      .permute({2, 0, 3, 1, 4})
      .unbind();
}

Tensors pad_qkv(const at::Tensor& qkv, const Attention& attention) {
  const int64_t groups = attention.key_heads();
  if (groups == attention.heads) return pad_heads(qkv, attention.queries, 3, groups);
  Tensors parts = pad_heads(qkv, attention.queries, 1, attention.heads + 2 * groups)
                      .front()
                      .split_with_sizes({attention.heads, groups, groups}, 1);
  for (at::Tensor& part : std::span(parts).last(2))
    part = part.unsqueeze(2).expand({-1, -1, attention.heads / groups, -1, -1}).flatten(1, 2);
  return parts;
}

at::Tensor pack_heads(const at::Tensor& y, const SequenceLayout& layout) {
  const at::Tensor padded = y.transpose(1, 2).flatten(2).flatten(0, 1);
  return layout.is_uniform() ? padded : at::embedding(padded, layout.padding_on(y.device()).places);
}

at::Tensor visible_keys(const Attention& attention, const SequenceLayout& keys, at::Device device) {
  at::Tensor is_token = keys.padding_on(device).is_token.unsqueeze(1).unsqueeze(1);
  if (!attention.causal) return is_token;
  const at::Tensor earlier = at::ones({attention.queries.longest(), keys.longest()}, is_token.options()).tril();
  // Padding comes after the tokens, so only a query that is padding itself sees any. Its window must not be empty.
  return attention.window ? earlier.triu(1 - *attention.window) : is_token & earlier;
}

at::Tensor attend_padded(const Tensors& qkv, const at::Tensor& relative, const Attention& attention,
                         const SequenceLayout& keys, DropFunction drop) {
  const auto& [q, k, v] = std::tie(qkv[0], qkv[1], qkv[2]);
  const at::Tensor place = at::arange(k.size(2), q.options().dtype(at::kLong));
  at::Tensor scores = at::matmul(q, k.transpose(2, 3));

  // The table's row for each query and key, [L, L, size]. As products, the sums over it are made in float32.
  at::Tensor positions;
  if (relative.defined()) {
    const int64_t reach = relative.size(0) / 2;
    positions = at::embedding(relative, (place - place.unsqueeze(1)).clamp(-reach, reach) + reach).to(q.dtype());
    scores = scores + at::einsum("nhqs,qks->nhqk", {q, positions});
  }

  const at::Tensor hidden = ~visible_keys(attention, keys, q.device());
  at::Tensor p = (to_fp32(scores) / std::sqrt(q.size(3))).masked_fill(hidden, -HUGE_VAL).softmax(3).to(q.dtype());
  if (const auto& [rate, row_keys] = attention.dropout; rate > 0) {
    const at::Tensor padded_keys = upload(row_keys, q.device()).take(attention.queries.padding_on(q.device()).rows);
    const at::Tensor heads = at::arange(q.size(1), place.options()).unsqueeze(1) * int64_t{RowMask().for_head(1).key};
    p = drop(p.flatten(0, 2), rate, (padded_keys.unsqueeze(1) + heads).flatten()).view_as(p);
  }
  const at::Tensor attended = at::matmul(p, v);
  return relative.defined() ? attended + at::einsum("nhqk,qks->nhqs", {p, positions}) : attended;
}

}  // namespace stoker::kernels::aten
