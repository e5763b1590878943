#include "stoker/engine/stage_runner.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/autograd.h>

#include "stoker/nn/recompute.h"

namespace stoker {
namespace {

/// Turns on LibTorch's own mixed precision, for stock modules. Stoker's kernels follow `kernels::Policy` instead.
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

StageRunner::StageRunner(const Model& model, const Task& task, const EngineOptions& options, at::Device device)
    : model_(model), task_(task), recomputation_(options.recompute), device_(device), policy_(options.policy()) {}

StageRunner::Inputs StageRunner::prepare(const Batch& batch, nn::ForwardContext context) const {
  context.splits_tokens = model_.heads.has_value();
  Tensors activations = model_.prepare(task_.inputs(batch), context);
  return {std::move(activations), std::move(context)};
}

Tensors StageRunner::forward(Range blocks, Tensors activations, const nn::ForwardContext& context) const {
  const Scoped policy(policy_);
  const Autocast autocast(device_, policy_.half);
  for (int64_t index = blocks.begin; index < blocks.end; ++index) {
    const Model::Block& block = model_.block(index);
    if (recomputation_.covers(static_cast<size_t>(index), model_.blocks().size())) {
      // The backward pass calls this again, so it keeps its own copy of the context.
      const auto repeatable = [&block, context](const Tensors& inputs) { return block.forward(inputs, context); };
      activations = nn::recompute(*block.module, repeatable, activations);
    } else {
      activations = block.forward(activations, context);
    }
  }
  return activations;
}

Scores StageRunner::score(const Tensors& outputs, const Batch& batch) const {
  const Scoped policy(policy_);
  const Autocast autocast(device_, policy_.half);
  return task_.score(outputs, batch);
}

void StageRunner::backward(const Tensors& outputs, const Tensors& gradients) const {
  Tensors roots;
  Tensors seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!gradients.at(i).defined() || !outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(gradients[i]);
  }
  kernels::Policy fusing = policy_;
  fusing.fuses_gradient_accumulation = true;
  const Scoped policy(fusing);
  // LibTorch would run a GPU's backward pass on a thread of its own, which has neither this policy nor the messenger.
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  const auto restore = c10::make_scope_exit([&, before = autograd] { autograd = before; });
  autograd.set_multithreading_enabled(false);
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
