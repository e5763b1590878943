#include "stoker/kernels/decoder_ops.h"

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/dispatch.h"

namespace stoker::kernels {

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& gain, double epsilon) {
  expect("rms_norm", "the input", x, {x.size(0), gain.numel()}, x.options());
  expect("rms_norm", "the gain", gain, {x.size(1)}, parameters_for(x));
  return kernels_for(x).rms_norm(x, gain, epsilon);
}

at::Tensor rotate(const at::Tensor& x, const at::Tensor& angles, int64_t heads) {
  expect("rotate", "the angles", angles, {x.size(0), angles.size(-1) / 2 * 2}, parameters_for(x));
  if (x.dim() != 2 || heads < 1 || heads * angles.size(1) > x.size(1))
    throw Error("rotate: the input must be a matrix with {} heads of {}; got {}", heads, angles.size(1),
                x.sizes().vec());
  return kernels_for(x).rotate(x, angles, heads);
}

at::Tensor swiglu(const at::Tensor& gates_and_values) {
  const at::Tensor& x = gates_and_values;
  expect("swiglu", "the input", x, {x.size(0), x.size(-1) / 2 * 2}, x.options());
  return kernels_for(x).swiglu(x);
}

at::Tensor cached_attention(const at::Tensor& queries, CachedKeys cached, const Attention& attention) {
  constexpr auto kOp = "cached_attention";
  auto& [buffer, starts, ends] = cached;
  const int64_t size = queries.size(-1) / attention.heads;
  expect(kOp, "the queries", queries, {starts.numel(), attention.heads * size}, buffer.options());
  expect(kOp, "the cache", buffer, {buffer.size(0), 2 * attention.key_heads() * size}, buffer.options());
  for (const at::Tensor& rows : {starts, ends}) expect(kOp, "the rows", rows, {queries.size(0)}, at::kLong);
  if ((starts.lt(0) | ends.le(starts) | ends.gt(buffer.size(0))).any().item<bool>())
    throw Error("{}: each sequence must have some of the cache's {} rows", kOp, buffer.size(0));
  if (attention.window) starts = at::maximum(starts, ends - *attention.window);
  return kernels_for(queries).cached_attention(queries, cached, attention);
}

}  // namespace stoker::kernels
