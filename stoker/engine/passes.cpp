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
      policy_{options.kernels, options.half_type(), options.fp32_norms, parameters.values()} {
  policy_.winograd = options.winograd;
  if (policy_.half) policy_.rounded_masters = at::empty_like(policy_.masters, *policy_.half);
}

Scores Passes::forward(const Batch& batch, bool for_review) {
  if (policy_.half && !std::exchange(is_rounded_, true)) policy_.rounded_masters.copy_(policy_.masters);
  const Scoped policy(policy_);
  auto autocast = std::make_optional<Autocast>(policy_.masters.device(), policy_.half);
  const std::vector<Model::Block>& blocks = model_.blocks();
  Tensors values = task_.inputs(batch);
  for (size_t i = 0; i < blocks.size(); ++i) {
    values = recomputation_.covers(i, blocks.size()) ? nn::recompute(*blocks[i].module, blocks[i].forward, values)
                                                     : blocks[i].forward(values);
  }
  Scores scores = task_.score(values, batch);
  autocast.reset();
  if (for_review) task_.examine(model_, values, batch, scores);
  return scores;
}

void Passes::backward(const Scores& scores, const std::vector<double>& denominators, double scale) const {
  if (scores.losses.size() != denominators.size()) {
    throw Error("a task must give a denominator for each loss term; got {} for {}", denominators.size(),
                scores.losses.size());
  }
  Tensors terms;
  Tensors weights;
  for (size_t i = 0; i < denominators.size(); ++i) {
    if (denominators[i] == 0 || !scores.losses[i].requires_grad()) continue;
    terms.push_back(scores.losses[i]);
    weights.push_back(at::ones_like(terms.back()).mul_(scale / denominators[i]));
  }
  const Scoped policy(policy_);
  const InPlaceGradients in_place;
  if (!terms.empty()) torch::autograd::backward(terms, weights);
}

}  // namespace stoker
