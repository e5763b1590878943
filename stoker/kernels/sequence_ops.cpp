// As in ops.cpp: checks, the hand-over to the tuned form, and the definition in plain ATen.
#include "stoker/kernels/sequence_ops.h"

#include <cmath>

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/precision.h"
#include "stoker/kernels/row_mask.h"
#include "stoker/kernels/tap.h"
#include "stoker/runtime/tensors.h"

namespace stoker::kernels {
namespace {

void expect_rows(std::string_view op, const at::Tensor& x, const Dropout& dropout = {}) {
  if (x.dim() != 2) throw Error("{}: the input must be a matrix; got {}", op, x.sizes().vec());
  if (dropout.rate == 0) return;
  if (dropout.rate < 0 || dropout.rate >= 1 || !dropout.keys.defined())
    throw Error("{}: dropout needs keys, and a rate from 0 to below 1; got {}", op, dropout.rate);
  expect(op, "the dropout's keys", dropout.keys, {x.size(0)}, at::kLong);
}

/// `x` has `parts` blocks of columns, each divided among the heads.
void expect_sequences(std::string_view op, const at::Tensor& x, int64_t parts, int64_t heads, const at::Tensor& offsets,
                      int64_t shortest) {
  expect_rows(op, x);
  if (heads < 1 || x.size(1) % (parts * heads) != 0)
    throw Error("{}: {} × {} heads must divide the columns; got {}", op, parts, heads, x.size(1));
  expect(op, "the offsets", offsets, {std::max<int64_t>(1, offsets.numel())}, at::kLong);
  if (offsets[0].item<int64_t>() != 0 || offsets[-1].item<int64_t>() != x.size(0) ||
      offsets.diff().lt(shortest).any().item<bool>())
    throw Error("{}: the offsets must increase from 0 to the {} rows", op, x.size(0));
}

/// Dropout of `x`, for whose elements `keys` and `columns` broadcast to `RowMask`'s.
at::Tensor drop(const at::Tensor& x, double rate, const at::Tensor& keys, const at::Tensor& columns) {
  if (!x.is_cpu()) return at::dropout(x, rate, /*train=*/true);
  // In halves, so that no product overflows int64.
  const auto times = [](const at::Tensor& h, int64_t factor) {
    return (h * (factor & 0xffff) + (h * (factor >> 16) & 0xffff) * 0x10000) & int64_t{0xffffffff};
  };
  at::Tensor h = (keys + times(columns, RowMask::kStride)) & int64_t{0xffffffff};
  h = times(h ^ at::bitwise_right_shift(h, 16), RowMask::kMixers[0]);
  h = times(h ^ at::bitwise_right_shift(h, 15), RowMask::kMixers[1]);
  return x * at::bitwise_right_shift(h, 8).ge(RowMask::at_rate(rate).threshold) / (1 - rate);
}

/// Packed sequences as N of one length L, and back.
class Padding {
 public:
  explicit Padding(const at::Tensor& offsets) {
    const at::Tensor lengths = offsets.diff().unsqueeze(1);
    const at::Tensor place = at::arange(lengths.max().item<int64_t>(), at::kLong);
    is_token = place < lengths;
    rows = (offsets.slice(0, 0, -1).unsqueeze(1) + place) * is_token;
  }

  /// Each of the blocks of columns as [N, heads, L, size].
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
  at::Tensor p = (widened(scores) / std::sqrt(q.size(3))).masked_fill(~visible, -HUGE_VAL).softmax(3).to(q.dtype());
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

/// `logits` are those of this rank's classes.
Classification split_cross_entropy(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& shares,
                                   double smoothing, const Division& classes) {
  const auto total = [&](const at::Tensor& own) { return fan_in(own, classes.group); };
  const at::Tensor peak = stack_ranks(logits.amax(1, /*keepdim=*/true), classes.group).amax(0);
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

}  // namespace

Dropout Dropout::from_head(int64_t first) const {
  if (rate == 0 || first == 0) return *this;
  return {rate, (keys + int64_t{RowMask().for_head(first).key}) & int64_t{0xffffffff}};
}

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout) {
  expect_rows("dropout", x, dropout);
  if (dropout.rate == 0) return x;
  if (runs_tuned(x)) return cpu::dropout(x, dropout);
  return drop(x, dropout.rate, dropout.keys.unsqueeze(1), at::arange(x.size(1), at::kLong));
}

at::Tensor take_rows(const at::Tensor& table, const at::Tensor& rows) {
  expect_rows("take_rows", table);
  expect("take_rows", "the rows", rows, {rows.numel()}, at::kLong);
  if (rows.numel() > 0 && (rows.min().item<int64_t>() < 0 || rows.max().item<int64_t>() >= table.size(0)))
    throw Error("take_rows: the rows must be from 0 to {}; got up to {}", table.size(0) - 1,
                rows.max().item<int64_t>());
  return tapped(runs_tuned(table) ? cpu::take_rows(table, rows)
                                  : at::embedding(table, rows.to(table.device(), /*non_blocking=*/true)),
                {Role::kEmbedding, table, rows});
}

at::Tensor layer_norm(const at::Tensor& x, NormTail tail, double epsilon, const Dropout& dropout) {
  expect_rows("layer_norm", x, dropout);
  prepare_tail("layer_norm", x, tail);
  if (runs_tuned(x)) return cpu::layer_norm(x, tail, epsilon, dropout);
  at::Tensor sum = kernels::dropout(Scoped<Policy>::current().fp32_norms ? widened(x) : x, dropout);
  if (tail.residual.defined()) sum = sum + tail.residual;
  return at::layer_norm(sum, {x.size(1)}, tail.weight.to(sum.dtype()), tail.bias.to(sum.dtype()), epsilon)
      .to(x.dtype());
}

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  constexpr auto kOp = "self_attention";
  expect_rows(kOp, qkv, attention.dropout);
  expect_sequences(kOp, qkv, 3, attention.heads, attention.offsets, 1);
  if (relative.defined())
    expect(kOp, "the positions", relative, {relative.size(0) | 1, qkv.size(1) / 3 / attention.heads},
           parameters_for(qkv));
  if (runs_tuned(qkv)) return cpu::self_attention(qkv, relative, attention);

  const Padding padding(attention.offsets);
  return padding.pack(
      attend_padded(padding.pad(qkv, 3, attention.heads), cast_parameter(relative, qkv), attention, padding, padding));
}

at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const at::Tensor& key_offsets,
                           const Attention& attention) {
  constexpr auto kOp = "cross_attention";
  expect_rows(kOp, queries, attention.dropout);
  expect_sequences(kOp, queries, 1, attention.heads, attention.offsets, 0);
  expect_sequences(kOp, keys_and_values, 2, attention.heads, key_offsets, 1);
  expect(kOp, "the keys and values", keys_and_values, {keys_and_values.size(0), 2 * queries.size(1)},
         queries.options());
  expect(kOp, "the keys' offsets", key_offsets, attention.offsets.sizes(), at::kLong);
  if (runs_tuned(queries)) return cpu::cross_attention(queries, keys_and_values, key_offsets, attention);

  const Padding padding(attention.offsets);
  const Padding key_padding(key_offsets);
  Tensors qkv = key_padding.pad(keys_and_values, 2, attention.heads);
  qkv.insert(qkv.begin(), padding.pad(queries, 1, attention.heads).front());
  return padding.pack(attend_padded(qkv, {}, attention, padding, key_padding));
}

Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing, const Division& classes) {
  constexpr auto kOp = "projected_cross_entropy";
  expect_rows(kOp, x);
  const Division division = classes.is_divided() ? classes : Division::none(projection.weight.size(0));
  expect(kOp, "the weight", projection.weight, {division.own.size(), x.size(1)}, parameters_for(x));
  expect(kOp, "the bias", projection.bias, {division.own.size()}, parameters_for(x));
  expect(kOp, "the labels", labels, {x.size(0)}, x.options().dtype(at::kLong));
  expect(kOp, "the shares", shares, {x.size(0)}, parameters_for(x));
  const at::Tensor rows = fan_out(lowered(x), division.group);
  if (runs_tuned(rows) && !is_tapped(projection.weight, Role::kDense))
    return cpu::projected_cross_entropy(rows, projection, labels, shares, smoothing, division);

  const at::Tensor logits = widened(kernels::linear(rows, projection.weight, projection.bias));
  if (division.is_divided()) return split_cross_entropy(logits, labels, shares, smoothing, division);
  return {(at::cross_entropy_loss(logits, labels, {}, at::Reduction::None, kNoLabel, smoothing) * shares).sum(),
          kernels::cross_entropy(logits.detach(), labels, 0).ranks,
          at::cross_entropy_loss(logits.detach(), labels, {}, at::Reduction::None, kNoLabel)};
}

}  // namespace stoker::kernels
