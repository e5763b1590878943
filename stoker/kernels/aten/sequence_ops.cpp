// The reference definitions of the operations in kernels/sequence_ops.h.
#include <cmath>

#include "stoker/kernels/aten/ops.h"
#include "stoker/kernels/precision.h"
#include "stoker/kernels/row_mask.h"

namespace stoker::kernels::aten {
namespace {

/// Applies the mask that `RowMask` defines. `keys` and `columns` broadcast to the shape of `x`.
at::Tensor drop(const at::Tensor& x, double rate, const at::Tensor& keys, const at::Tensor& columns) {
  if (!x.is_cpu()) return at::dropout(x, rate, /*train=*/true);
  // The factor is split into halves, so that no product overflows int64.
  const auto times = [](const at::Tensor& h, int64_t factor) {
    return (h * (factor & 0xffff) + (h * (factor >> 16) & 0xffff) * 0x10000) & int64_t{0xffffffff};
  };
  at::Tensor h = (keys + times(columns, RowMask::kStride)) & int64_t{0xffffffff};
  h = times(h ^ at::bitwise_right_shift(h, 16), RowMask::kMixers[0]);
  h = times(h ^ at::bitwise_right_shift(h, 15), RowMask::kMixers[1]);
  return x * at::bitwise_right_shift(h, 8).ge(RowMask::at_rate(rate).threshold) / (1 - rate);
}

/// Converts between packed sequences and N padded sequences of one length L.
class Padding {
 public:
  explicit Padding(const at::Tensor& offsets) {
    const at::Tensor lengths = offsets.diff().unsqueeze(1);
    const at::Tensor place = at::arange(lengths.max().item<int64_t>(), at::kLong);
    is_token = place < lengths;
    rows = (offsets.slice(0, 0, -1).unsqueeze(1) + place) * is_token;
  }

  /// Returns each of the `parts` blocks of columns as [N, heads, L, size].
  Tensors pad(const at::Tensor& x, int64_t parts, int64_t heads) const {
    const at::Tensor padded = at::embedding(x, rows.to(x.device(), /*non_blocking=*/true));
    return padded.view({rows.size(0), rows.size(1), parts, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
  }

  at::Tensor pack(const at::Tensor& y) const {
    return at::embedding(y.transpose(1, 2).reshape({rows.numel(), -1}),
                         is_token.flatten().nonzero().flatten().to(y.device(), /*non_blocking=*/true));
  }

  at::Tensor is_token;  ///< Both are [N, L], on the CPU.
  at::Tensor rows;
};

at::Tensor attend_padded(const Tensors& qkv, const at::Tensor& relative, const Attention& attention,
                         const Padding& queries, const Padding& keys) {
  const auto& [q, k, v] = std::tie(qkv[0], qkv[1], qkv[2]);
  const double rate = attention.dropout.rate;
  const at::Tensor place = at::arange(k.size(2), q.options().dtype(at::kLong));
  at::Tensor visible = keys.is_token.to(q.device(), /*non_blocking=*/true).view({q.size(0), 1, 1, -1});
  if (attention.causal) visible = visible & (place <= at::arange(q.size(2), place.options()).unsqueeze(1));
  if (!q.is_cpu() && !relative.defined()) return at::scaled_dot_product_attention(q, k, v, visible, rate);

  at::Tensor scores = at::matmul(q, k.transpose(2, 3));
  at::Tensor distances;
  if (relative.defined()) {
    const int64_t reach = relative.size(0) / 2;
    distances = ((place - place.unsqueeze(1)).clamp(-reach, reach) + reach).expand(scores.sizes());
    scores = scores + at::matmul(q, relative.t()).gather(3, distances);
  }
  at::Tensor p = (to_fp32(scores) / std::sqrt(q.size(3))).masked_fill(~visible, -HUGE_VAL).softmax(3).to(q.dtype());
  if (rate > 0) {
    const at::Tensor heads = at::arange(q.size(1), place.options()).view({-1, 1, 1});
    p = drop(p, rate, attention.dropout.keys.take(queries.rows).view({q.size(0), 1, -1, 1}),
             heads * int64_t{RowMask::kColumnsOfAHead} + place);
  }
  if (!relative.defined()) return at::matmul(p, v);
  const at::Tensor by_distance =
      p.new_zeros({p.size(0), p.size(1), p.size(2), relative.size(0)}).scatter_add(3, distances, p);
  return at::matmul(p, v) + at::matmul(by_distance, relative);
}

/// Computes the cross-entropy from the logits [T, own] of this rank's classes, as Megatron-LM does.
Classification split_cross_entropy(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& shares,
                                   double smoothing, const Division& classes) {
  const auto total = [&](const at::Tensor& own) { return reduce_from_tensor_group(own, classes.group); };
  const at::Tensor peak = all_gather_stacked(logits.amax(1, /*keepdim=*/true), classes.group).amax(0);
  const at::Tensor shifted = logits - peak;
  const at::Tensor log_sum = total(shifted.exp().sum(1)).log();
  const at::Tensor own =
      total(shifted.gather(1, classes.place_of(labels).unsqueeze(1)).squeeze(1) * classes.has(labels));
  const at::Tensor is_labelled = labels != kNoLabel;
  const at::Tensor losses = log_sum - (1 - smoothing) * own - smoothing * total(shifted.sum(1)) / classes.whole;

  const at::Tensor is_later = at::arange(classes.own.begin, classes.own.end, labels.options()) > labels.unsqueeze(1);
  const at::Tensor beaten = (shifted < own.unsqueeze(1)) | ((shifted == own.unsqueeze(1)) & is_later);
  return {(losses * is_labelled * shares).sum(),
          (classes.whole - 1 - total(beaten.sum(1))).masked_fill(~is_labelled, classes.whole),
          ((log_sum - own) * is_labelled).detach()};
}

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout) {
  return drop(x, dropout.rate, dropout.keys.unsqueeze(1), at::arange(x.size(1), at::kLong));
}

at::Tensor embedding(const at::Tensor& table, const at::Tensor& rows) {
  return at::embedding(table, rows.to(table.device(), /*non_blocking=*/true));
}

at::Tensor layer_norm(const at::Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout) {
  at::Tensor sum = kernels::dropout(Scoped<Policy>::current().fp32_norms ? to_fp32(x) : x, dropout);
  if (epilogue.residual.defined()) sum = sum + epilogue.residual;
  return at::layer_norm(sum, {x.size(1)}, epilogue.weight.to(sum.dtype()), epilogue.bias.to(sum.dtype()), epsilon)
      .to(x.dtype());
}

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  const Padding padding(attention.offsets);
  return padding.pack(
      attend_padded(padding.pad(qkv, 3, attention.heads), cast_parameter(relative, qkv), attention, padding, padding));
}

at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const at::Tensor& key_offsets,
                           const Attention& attention) {
  const Padding padding(attention.offsets);
  const Padding key_padding(key_offsets);
  Tensors qkv = key_padding.pad(keys_and_values, 2, attention.heads);
  qkv.insert(qkv.begin(), padding.pad(queries, 1, attention.heads).front());
  return padding.pack(attend_padded(qkv, {}, attention, padding, key_padding));
}

Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing, const Division& classes) {
  const at::Tensor logits = to_fp32(kernels::linear(x, projection.weight, projection.bias));
  if (classes.is_divided()) return split_cross_entropy(logits, labels, shares, smoothing, classes);
  return {(at::cross_entropy_loss(logits, labels, {}, at::Reduction::None, kNoLabel, smoothing) * shares).sum(),
          kernels::cross_entropy(logits.detach(), labels, 0).ranks,
          at::cross_entropy_loss(logits.detach(), labels, {}, at::Reduction::None, kNoLabel)};
}

}  // namespace

void add_sequence_kernels(KernelTable& table) {
  table.dropout = dropout;
  table.embedding = embedding;
  table.layer_norm = layer_norm;
  table.self_attention = self_attention;
  table.cross_attention = cross_attention;
  table.projected_cross_entropy = projected_cross_entropy;
}

}  // namespace stoker::kernels::aten
