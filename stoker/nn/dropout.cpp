#include "stoker/nn/dropout.h"
#include "stoker/runtime/tensors.h"

#include <algorithm>

namespace stoker::nn {
namespace {

/// Calls `fill(random, rows)` for each sequence, with the sequence's own random key and its range of rows.
template <class Fill>
void for_each_sequence(const std::string& site, const ForwardContext& context, const Fill& fill) {
  // Outside an engine, each call takes a new key from LibTorch's generator, as stock dropout does.
  const Random step = context.random
                          ? *context.random
                          : Random(static_cast<uint64_t>(at::empty({}, at::kLong).random_().item<int64_t>()));
  const Random key = step.fork(site);
  const auto offsets = context.sequences.offsets().accessor<int64_t, 1>();
  const int64_t* samples = context.sequence_samples.defined() ? context.sequence_samples.data_ptr<int64_t>() : nullptr;
  Random own = key;
  for (int64_t i = 0; i + 1 < offsets.size(0); ++i) {
    const bool continues_sample = samples != nullptr && i > 0 && samples[i] == samples[i - 1];
    own = continues_sample ? own.fork("next") : key.fork(context.first_sample + (samples == nullptr ? i : samples[i]));
    fill(own, Range{offsets[i], offsets[i + 1]});
  }
}

at::Tensor value_for_each_row(const ForwardContext& context, at::ScalarType type) {
  TORCH_CHECK(context.sequences.offsets().defined(), "dropout needs ForwardContext::sequences");
  return at::empty({context.sequences.offsets()[-1].item<int64_t>()}, type);
}

}  // namespace

kernels::Dropout DropoutSite::mask(const torch::nn::Module& owner, const ForwardContext& context,
                                   const at::Tensor& rows) const {
  if (rate == 0 || !owner.is_training()) return {};
  const at::Tensor keys = value_for_each_row(context, at::kLong);
  for_each_sequence(name, context, [key = keys.data_ptr<int64_t>()](Random random, Range own) {
    for (int64_t token = 0; token < own.size(); ++token)
      key[own.begin + token] = static_cast<int64_t>(random.bits(token) >> 32);
  });
  return {rate, rows.defined() ? keys.take(rows) : keys};
}

at::Tensor DropoutSite::drop_sequences(const at::Tensor& x, const torch::nn::Module& owner,
                                       const ForwardContext& context, const at::Tensor& rows) const {
  if (rate == 0 || !owner.is_training()) return x;
  const at::Tensor scales = value_for_each_row(context, at::kDouble);
  for_each_sequence(name, context, [&, scale = scales.data_ptr<double>()](Random random, Range own) {
    std::fill_n(scale + own.begin, own.size(), random.uniform(0) < rate ? 0 : 1 / (1 - rate));
  });
  return x * move_to((rows.defined() ? scales.take(rows) : scales).unsqueeze(1), x.options());
}

}  // namespace stoker::nn
