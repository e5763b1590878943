#include "stoker/nn/sequence.h"

#include "stoker/nn/round.h"

namespace stoker::nn {

LayerNorm::LayerNorm(int64_t size, double epsilon)
    : weight_(declare("weight", {size}, Initializer::constant(1), {Role::kLayerNorm})),
      bias_(declare("bias", {size}, Initializer::constant(0), {Role::kLayerNorm})),
      epsilon_(epsilon) {}

kernels::Dropout DropoutSite::draw(const torch::nn::Module& owner, const at::Tensor& offsets,
                                   const at::Tensor& rows) const {
  if (rate == 0 || !owner.is_training()) return {};
  const Round& round = Scoped<Round>::current();
  // Outside an engine, each call takes a new key from LibTorch's generator, as stock dropout does.
  const Random step =
      round.random ? *round.random : Random(static_cast<uint64_t>(at::empty({}, at::kLong).random_().item<int64_t>()));
  const Random site = step.fork(name);
  const auto starts = offsets.accessor<int64_t, 1>();
  const at::Tensor keys = at::empty({starts[starts.size(0) - 1]}, at::kLong);
  auto* key = keys.data_ptr<int64_t>();
  for (int64_t sample = 0; sample + 1 < starts.size(0); ++sample) {
    const Random random = site.fork(round.first_sample + sample);
    for (int64_t token = 0; token < starts[sample + 1] - starts[sample]; ++token)
      *key++ = static_cast<int64_t>(random.bits(token) >> 32);
  }
  return {rate, rows.defined() ? keys.take(rows) : keys};
}

}  // namespace stoker::nn
