#include "stoker/kernels/sequence_ops.h"

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/dispatch.h"
#include "stoker/kernels/precision.h"
#include "stoker/kernels/row_mask.h"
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

/// Checks that `x` has `parts` blocks of columns that divide among the heads, and that `layout` covers its rows.
void expect_sequences(std::string_view op, const at::Tensor& x, int64_t parts, int64_t heads,
                      const SequenceLayout& layout, int64_t shortest) {
  expect_rows(op, x);
  if (heads < 1 || x.size(1) % (parts * heads) != 0)
    throw Error("{}: {} × {} heads must divide the columns; got {}", op, parts, heads, x.size(1));
  const at::Tensor& offsets = layout.offsets();
  if (!offsets.defined() || offsets[0].item<int64_t>() != 0 || offsets[-1].item<int64_t>() != x.size(0) ||
      (layout.count() > 0 && layout.shortest() < shortest))
    throw Error("{}: the offsets must increase from 0 to the {} rows", op, x.size(0));
}

}  // namespace

Dropout Dropout::from_head(int64_t first) const {
  if (rate == 0 || first == 0) return *this;
  return {rate, (keys + int64_t{RowMask().for_head(first).key}) & int64_t{0xffffffff}};
}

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
    throw Error("embedding: the rows must be from 0 to {}; got up to {}", values.size(0) - 1,
                rows.max().item<int64_t>());
  return table.observe(kernels_for(values).embedding(values, rows), {Role::kEmbedding, rows});
}

at::Tensor layer_norm(const at::Tensor& x, NormEpilogue epilogue, double epsilon, const Dropout& dropout) {
  expect_rows("layer_norm", x, dropout);
  prepare_epilogue("layer_norm", x, epilogue);
  return kernels_for(x).layer_norm(x, epilogue, epsilon, dropout);
}

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  constexpr auto kOp = "self_attention";
  expect_rows(kOp, qkv, attention.dropout);
  expect_sequences(kOp, qkv, 3, attention.heads, attention.queries, 1);
  if (relative.defined())
    expect(kOp, "the positions", relative, {relative.size(0) | 1, qkv.size(1) / 3 / attention.heads},
           parameters_for(qkv));
  return kernels_for(qkv).self_attention(qkv, relative, attention);
}

at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention) {
  constexpr auto kOp = "cross_attention";
  expect_rows(kOp, queries, attention.dropout);
  expect_sequences(kOp, queries, 1, attention.heads, attention.queries, 0);
  expect_sequences(kOp, keys_and_values, 2, attention.heads, keys, 1);
  expect(kOp, "the keys and values", keys_and_values, {keys_and_values.size(0), 2 * queries.size(1)},
         queries.options());
  expect(kOp, "the keys' offsets", keys.offsets(), attention.queries.offsets().sizes(), at::kLong);
  return kernels_for(queries).cross_attention(queries, keys_and_values, keys, attention);
}

Classification projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                       const at::Tensor& shares, double smoothing, const Division& classes) {
  constexpr auto kOp = "projected_cross_entropy";
  expect_rows(kOp, x);
  const Division division = classes.is_divided() ? classes : Division::none(projection.weight.tensor().size(0));
  expect(kOp, "the weight", projection.weight.tensor(), {division.own.size(), x.size(1)}, parameters_for(x));
  expect(kOp, "the bias", projection.bias, {division.own.size()}, parameters_for(x));
  expect(kOp, "the labels", labels, {x.size(0)}, x.options().dtype(at::kLong));
  expect(kOp, "the shares", shares, {x.size(0)}, parameters_for(x));
  const at::Tensor rows = copy_to_tensor_group(to_half(x), division.group);
  // A hook needs the logits as an output of their own, which the reference computes.
  return (projection.weight.has_hook(Role::kDense) ? aten::kernels() : kernels_for(rows))
      .projected_cross_entropy(rows, projection, labels, shares, smoothing, division);
}

}  // namespace stoker::kernels
