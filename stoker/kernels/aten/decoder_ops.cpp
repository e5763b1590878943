// The reference definitions of the operations in kernels/decoder_ops.h.
#include <cmath>

#include "stoker/kernels/aten/ops.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/tensors.h"

namespace stoker::kernels::aten {
namespace {

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& gain, double epsilon) {
  const at::Tensor wide = to_fp32(x);
  return (wide * at::rsqrt(wide.square().mean(1, /*keepdim=*/true) + epsilon) * gain).to(x.dtype());
}

at::Tensor rotate(const at::Tensor& x, const at::Tensor& angles, int64_t heads) {
  const int64_t half = angles.size(1) / 2;
  const Tensors columns = x.split_with_sizes({heads * 2 * half, x.size(1) - heads * 2 * half}, 1);
  const Tensors halves = columns[0].unflatten(1, {heads, 2, half}).unbind(2);
  const Tensors turn = angles.unsqueeze(1).chunk(2, 2);
  const auto& [cosines, sines] = std::tie(turn[0], turn[1]);
  const at::Tensor turned = at::stack(
      {at::addcmul(halves[0] * cosines, halves[1], sines, -1), at::addcmul(halves[1] * cosines, halves[0], sines)}, 2);
  return at::cat({turned.flatten(1).to(x.dtype()), columns[1]}, 1);
}

at::Tensor swiglu(const at::Tensor& gates_and_values) {
  const Tensors parts = gates_and_values.chunk(2, 1);
  return at::silu(parts[0]) * parts[1];
}

at::Tensor cached_attention(const at::Tensor& queries, const CachedKeys& cached, const Attention& attention) {
  const int64_t groups = attention.key_heads();
  const int64_t size = queries.size(1) / attention.heads;
  const at::Tensor ends = cached.ends.unsqueeze(1);
  const at::Tensor rows = cached.starts.unsqueeze(1) + at::arange((cached.ends - cached.starts).max().item<int64_t>());
  const at::Tensor is_padding = upload(rows.ge(ends), queries.device()).unsqueeze(1).unsqueeze(1);
  // Each of these is [B, groups, L, size].
  const Tensors kv = at::embedding(cached.buffer, upload(at::minimum(rows, ends - 1), queries.device()))
                         .unflatten(2, {2, groups, size})
                         .permute({2, 0, 3, 1, 4})
                         .unbind();
  const at::Tensor scores = to_fp32(at::matmul(queries.unflatten(1, {groups, -1, size}), kv[0].mT())) / std::sqrt(size);
  return at::matmul(scores.masked_fill(is_padding, -HUGE_VAL).softmax(3).to(queries.dtype()), kv[1]).flatten(1);
}

}  // namespace

void add_decoder_kernels(KernelTable& table) {
  table.rms_norm = rms_norm;
  table.rotate = rotate;
  table.swiglu = swiglu;
  table.cached_attention = cached_attention;
}

}  // namespace stoker::kernels::aten
