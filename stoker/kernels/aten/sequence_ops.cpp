// The reference definitions of the operations in kernels/sequence_ops.h.
#include "stoker/kernels/aten/ops.h"
#include "stoker/kernels/aten/padded_attention.h"
#include "stoker/kernels/precision.h"
#include "stoker/kernels/row_mask.h"
#include "stoker/runtime/tensors.h"

namespace stoker::kernels::aten {
namespace {

/// A `DropFunction` that follows the definition of `RowMask` step by step.
at::Tensor drop(const at::Tensor& x, double rate, const at::Tensor& keys) {
  // The factor is split into halves, so that no product overflows int64.
  const auto times = [](const at::Tensor& h, int64_t factor) {
    return (h * (factor & 0xffff) + (h * (factor >> 16) & 0xffff) * 0x10000) & int64_t{0xffffffff};
  };
  at::Tensor h =
      (keys.unsqueeze(1) + times(at::arange(x.size(1), keys.options()), RowMask::kStride)) & int64_t{0xffffffff};
  h = times(h ^ at::bitwise_right_shift(h, 16), RowMask::kFirstMixer);
  h = times(h ^ at::bitwise_right_shift(h, 15), RowMask::kSecondMixer);
  return x * at::bitwise_right_shift(h, 8).ge(RowMask::at_rate(rate).threshold) / (1 - rate);
}

/// Computes the cross-entropy from the logits [T, own] of this rank's classes, as Megatron-LM does.
TokenLosses split_cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing,
                                const Division& classes) {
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
  return {losses * is_labelled, (classes.whole - 1 - total(beaten.sum(1))).masked_fill(~is_labelled, classes.whole),
          ((log_sum - own) * is_labelled).detach()};
}

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout) {
  return drop(x, dropout.rate, upload(dropout.keys, x.device()));
}

at::Tensor embedding(const at::Tensor& table, const at::Tensor& rows) {
  return at::embedding(table, upload(rows, table.device()));
}

at::Tensor layer_norm(const at::Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout) {
  at::Tensor sum = kernels::dropout(Scoped<Policy>::current().fp32_norms ? to_fp32(x) : x, dropout);
  if (epilogue.residual.defined()) sum = sum + epilogue.residual;
  return at::layer_norm(sum, {x.size(1)}, epilogue.weight.to(sum.dtype()), epilogue.bias.to(sum.dtype()), epsilon)
      .to(x.dtype());
}

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  const Tensors padded = pad_qkv(qkv, attention);
  return pack_heads(attend_padded(padded, relative, attention, attention.queries, drop), attention.queries);
}

at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention) {
  Tensors padded = pad_heads(keys_and_values, keys, 2, attention.heads);
  padded.insert(padded.begin(), pad_heads(queries, attention.queries, 1, attention.heads).front());
  return pack_heads(attend_padded(padded, {}, attention, keys, drop), attention.queries);
}

TokenLosses projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                    double smoothing, const Division& classes) {
  const at::Tensor logits = to_fp32(kernels::linear(x, projection.weight, projection.bias));
  if (classes.is_divided()) return split_cross_entropy(logits, labels, smoothing, classes);
  return {at::cross_entropy_loss(logits, labels, {}, at::Reduction::None, kNoLabel, smoothing),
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
