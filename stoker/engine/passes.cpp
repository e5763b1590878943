#include "stoker/engine/passes.h"

#include <ATen/autocast_mode.h>
#include <torch/autograd.h>

#include "stoker/nn/recompute.h"
#include "stoker/runtime/gradients.h"

namespace stoker {
namespace {

/// LibTorch's own mixed precision, for stock modules. Our kernels follow their policy instead.
class Autocast {
 public:
  Autocast(at::Device device, std::optional<at::ScalarType> half) : device_(device.type()) {
    if (!half || device.is_meta()) return;
    keys_.emplace();
    at::autocast::set_autocast_enabled(device_, true);
    at::autocast::set_autocast_dtype(device_, *half);
    at::autocast::set_autocast_cache_enabled(false);  // It would not notice an update.
  }

 private:
  at::DeviceType device_;
  std::optional<c10::impl::ForceDispatchKeyGuard> keys_;  // Turns it off again.
};

}  // namespace

Passes::Passes(const Model& model, const Task& task, const EngineOptions& options, const ParameterStore& parameters)
    : model_(model),
      task_(task),
      recomputation_(options.recompute),
      device_(parameters.values().device()),
      policy_{options.kernels, options.half_type(), options.fp32_norms} {
  policy_.winograd = options.winograd;
  if (!policy_.half || parameters.shards_values()) return;
  policy_.masters = parameters.values();
  policy_.rounded_masters = at::empty_like(policy_.masters, *policy_.half);
}

Tensors Passes::forward(Range blocks, Tensors values) {
  if (policy_.masters.defined() && !std::exchange(is_rounded_, true)) policy_.rounded_masters.copy_(policy_.masters);
  const Scoped policy(policy_);
  const Autocast autocast(device_, policy_.half);
  for (auto i = static_cast<size_t>(blocks.begin); std::cmp_less(i, blocks.end); ++i) {
    const Model::Block& block = model_.blocks()[i];
    values = recomputation_.covers(i, model_.blocks().size()) ? nn::recompute(*block.module, block.forward, values)
                                                              : block.forward(values);
  }
  return values;
}

Scores Passes::score(const Tensors& outputs, const Batch& batch, bool for_review) const {
  const Scoped policy(policy_);
  auto autocast = std::make_optional<Autocast>(device_, policy_.half);
  Scores scores = task_.score(outputs, batch);
  autocast.reset();
  if (for_review) task_.examine(outputs, batch, scores);
  return scores;
}

void Passes::backward(const Tensors& outputs, const Tensors& gradients) const {
  Tensors roots;
  Tensors seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!gradients.at(i).defined() || !outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(gradients[i]);
  }
  const Scoped policy(policy_);
  const InPlaceGradients in_place;
  if (!roots.empty()) torch::autograd::backward(roots, seeds);
}

Tensors loss_gradients(const Scores& scores, const std::vector<double>& denominators, double scale) {
  if (scores.losses.size() != denominators.size()) {
    throw Error("a task must give a denominator for each loss term; got {} for {}", denominators.size(),
                scores.losses.size());
  }
  Tensors gradients(denominators.size());
  for (size_t i = 0; i < denominators.size(); ++i) {
    if (denominators[i] != 0) gradients[i] = at::ones_like(scores.losses[i]).mul_(scale / denominators[i]);
  }
  return gradients;
}

}  // namespace stoker
