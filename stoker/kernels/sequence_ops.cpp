#include "stoker/kernels/sequence_ops.h"

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/dispatch.h"
#include "stoker/kernels/precision.h"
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

/// Checks that the columns of `x` divide among `heads`, and that `layout` covers its rows.
void expect_sequences(std::string_view op, const at::Tensor& x, int64_t heads, const SequenceLayout& layout,
                      int64_t shortest) {
  expect_rows(op, x);
  if (heads < 1 || x.size(1) % heads != 0)
    throw Error("{}: {} heads must divide the columns; got {}", op, heads, x.size(1));
  const at::Tensor& offsets = layout.offsets();
  if (!offsets.defined() || offsets[0].item<int64_t>() != 0 || offsets[-1].item<int64_t>() != x.size(0) ||
      (layout.count() > 0 && layout.shortest() < shortest))
    throw Error("{}: the offsets must increase from 0 to the {} rows", op, x.size(0));
}

}  // namespace

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout) {
  expect_rows("dropout", x, dropout);
  if (dropout.rate == 0) return x;
  return kernels_for(x).dropout(x, dropout);
}

at::Tensor embedding(const Weight& table, const at::Tensor& rows) {
  const at::Tensor& values = table.tensor();
  expect_rows("embedding", values);
  expect("embedding", "the rows", rows, {rows.numel()}, at::kLong);
  if (rows.numel() > 0 && (rows.min().item<int64_t>() < 0 || rows.max().item<int64_t>() >= values.size(0)))
    throw Error("embedding: the rows must be from 0 to {}; got {} to {}", values.size(0) - 1,
                rows.min().item<int64_t>(), rows.max().item<int64_t>());
  const at::Tensor chosen = kernels_for(values).embedding(values, rows);
  return table.storage() == StorageFormat::kFull ? table.observe(chosen, {Role::kEmbedding, rows}) : to_fp32(chosen);
}

at::Tensor layer_norm(const at::Tensor& x, NormEpilogue epilogue, double epsilon, const Dropout& dropout) {
  expect_rows("layer_norm", x, dropout);
  prepare_epilogue("layer_norm", x, epilogue);
  return kernels_for(x).layer_norm(x, epilogue, epsilon, dropout);
}

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  constexpr auto kOp = "self_attention";
  expect_rows(kOp, qkv, attention.dropout);
  if (attention.key_heads() < 1 || attention.heads % attention.key_heads() != 0)
    throw Error("{}: the key heads must divide the {} query heads; got {}", kOp, attention.heads,
                attention.key_heads());
  if (attention.window && (attention.window < 1 || !attention.causal || relative.defined()))
    throw Error("{}: a window must be at least 1, and needs causal attention without relative positions", kOp);
  expect_sequences(kOp, qkv, attention.heads + 2 * attention.key_heads(), attention.queries, 1);
  if (relative.defined())
    expect(kOp, "the positions", relative, {relative.size(0) | 1, attention.head_size(qkv)}, parameters_for(qkv));
  return kernels_for(qkv).self_attention(qkv, relative, attention);
}

at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention) {
  constexpr auto kOp = "cross_attention";
  expect_rows(kOp, queries, attention.dropout);
  if (attention.kv_heads || attention.window) throw Error("{} has no grouped heads and no window", kOp);
  expect_sequences(kOp, queries, attention.heads, attention.queries, 0);
  expect_sequences(kOp, keys_and_values, 2 * attention.heads, keys, 1);
  expect(kOp, "the keys and values", keys_and_values, {keys_and_values.size(0), 2 * queries.size(1)},
         queries.options());
  expect(kOp, "the keys' offsets", keys.offsets(), attention.queries.offsets().sizes(), at::kLong);
  return kernels_for(queries).cross_attention(queries, keys_and_values, keys, attention);
}

TokenLosses projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                    double smoothing, const Division& classes) {
  constexpr auto kOp = "projected_cross_entropy";
  expect_rows(kOp, x);
  const Division division = classes.is_divided() ? classes : Division::none(projection.weight.tensor().size(0));
  expect_weight(kOp, projection.weight, {division.own.size(), x.size(1)}, x);
  expect(kOp, "the bias", projection.bias, {division.own.size()}, parameters_for(x));
  expect(kOp, "the labels", labels, {x.size(0)}, x.options().dtype(at::kLong));
  const at::Tensor rows = copy_to_tensor_group(to_half(x), division.group);
  // A hook needs the logits as an output of their own, which the reference computes.
  return (projection.weight.has_hook(Role::kDense) ? aten::kernels() : kernels_for(rows))
      .projected_cross_entropy(rows, projection, labels, smoothing, division);
}

}  // namespace stoker::kernels
