#include "stoker/nn/recompute.h"

#include <ATen/SequenceNumber.h>
#include <ATen/ThreadLocalState.h>
#include <c10/util/ScopeExit.h>
#include <torch/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <set>

#include "stoker/base/error.h"
#include "stoker/base/trace.h"
#include "stoker/kernels/policy.h"
#include "stoker/nn/subgraph.h"

namespace stoker::nn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::Node;

/// Returns the leaves that `outputs` depend on, other than `inputs`. Nodes from before `first_node` belong to the
/// caller.
Tensors parameters_behind(const Tensors& outputs, const Tensors& inputs, uint64_t first_node) {
  Tensors parameters;
  std::set<const Node*> seen{nullptr};
  const std::function<void(const Node*)> visit = [&](const Node* node) {
    if (!seen.insert(node).second) return;
    if (const auto* leaf = dynamic_cast<const torch::autograd::AccumulateGrad*>(node)) {
      if (std::ranges::none_of(inputs, [&](const at::Tensor& input) { return input.is_same(leaf->variable); }))
        parameters.push_back(leaf->variable);
    } else if (node->sequence_nr() < first_node) {
      throw Error("recompute: the function uses the result of an earlier {}; pass it as an input", node->name());
    }
    for (const auto& edge : node->next_edges()) visit(edge.function.get());
  };
  for (const at::Tensor& output : outputs) {
    if (needs_gradient(output)) visit(torch::autograd::impl::gradient_edge(output).function.get());
  }
  return parameters;
}

/// A function call that can be repeated, with the generator's state and the thread-local settings that it ran under. It
/// keeps those settings because the backward pass runs outside their scope.
class Replay : public torch::CustomClassHolder {
 public:
  Replay(const torch::nn::Module& module, std::function<Tensors(const Tensors&)> function, at::Device device)
      : function_(std::move(function)),
        buffers_(module.buffers()),
        buffers_before_(buffers_),
        generator_(at::globalContext().defaultGenerator(device.is_meta() ? at::Device(at::kCPU) : device)),
        generator_state_(generator_.get_state()) {}

  /// Returns the gradients of the tensors among `inputs` that need one, and then of `parameters`.
  Tensors differentiate(const Tensors& inputs, const Tensors& parameters, const Tensors& output_gradients) {
    const auto restore = c10::make_scope_exit([later = Backup(buffers_)] { later.restore(); });
    buffers_before_.restore();
    Tensors leaves = as_leaves(inputs);
    Tensors roots;
    Tensors seeds;
    for (size_t i = 0; const at::Tensor& output : repeat(leaves)) {
      const at::Tensor& seed = output_gradients[i++];
      if (!needs_gradient(output) || !seed.defined()) continue;
      roots.push_back(output);
      seeds.push_back(seed);
    }
    std::erase_if(leaves, std::not_fn(needs_gradient));
    leaves.insert(leaves.end(), parameters.begin(), parameters.end());
    if (roots.empty()) return Tensors(leaves.size());
    return torch::autograd::grad(roots, leaves, seeds, false, false, /*allow_unused=*/true);
  }

 private:
  Tensors repeat(const Tensors& inputs) {
    const trace::Span span("recompute");
    const at::ThreadLocalStateGuard state(state_);
    const Scoped policy(policy_);

    const at::Tensor later_state = generator_.get_state();
    generator_.set_state(generator_state_);
    Tensors outputs = function_(inputs);
    generator_.set_state(later_state);
    return outputs;
  }

  std::function<Tensors(const Tensors&)> function_;
  Tensors buffers_;
  Backup buffers_before_;
  at::Generator generator_;
  at::Tensor generator_state_;
  at::ThreadLocalState state_;
  kernels::Policy policy_ = Scoped<kernels::Policy>::current();
};

/// Parameters are inputs of this node, so each still gets its gradient once, however many calls share it.
struct Recomputed : torch::autograd::Function<Recomputed> {
  struct Call {
    c10::intrusive_ptr<Replay> replay;
    Tensors inputs;
    Tensors parameters;
    Tensors outputs;
  };

  static Tensors forward(AutogradContext* context, at::TensorList /*tracked*/, Call* call) {
    Tensors outputs;
    Tensors constants;
    for (const at::Tensor& output : call->outputs) {
      outputs.push_back(output.detach());
      if (!output.requires_grad()) constants.push_back(outputs.back());
    }
    context->mark_non_differentiable(constants);
    context->set_materialize_grads(false);
    context->save_for_backward(call->inputs);
    context->saved_data["parameters"] = call->parameters;
    context->saved_data["replay"] = c10::IValue::make_capsule(call->replay);
    return outputs;
  }

  static Tensors backward(AutogradContext* context, const Tensors& output_gradients) {
    auto& replay = static_cast<Replay&>(*context->saved_data["replay"].toCapsule());
    Tensors gradients = replay.differentiate(context->get_saved_variables(),
                                             context->saved_data["parameters"].toTensorVector(), output_gradients);
    gradients.emplace_back();  // For `call`.
    return gradients;
  }
};

}  // namespace

Tensors recompute(const torch::nn::Module& module, const std::function<Tensors(const Tensors&)>& function,
                  const Tensors& inputs) {
  if (!at::GradMode::is_enabled() || inputs.empty()) return function(inputs);
  const Tensors own = module.parameters();  // The inputs may be indices on the CPU.
  const at::Device device = (own.empty() ? inputs : own).front().device();
  Recomputed::Call call{c10::make_intrusive<Replay>(module, function, device), inputs};
  // The first call builds a graph too. That graph shows which parameters the function uses, and is freed on return.
  const Tensors leaves = as_leaves(inputs);
  const uint64_t first_node = at::sequence_number::peek();
  call.outputs = function(leaves);
  call.parameters = parameters_behind(call.outputs, leaves, first_node);

  Tensors tracked = inputs;
  std::erase_if(tracked, std::not_fn(needs_gradient));
  tracked.insert(tracked.end(), call.parameters.begin(), call.parameters.end());
  return tracked.empty() ? call.outputs : Recomputed::apply(at::TensorList(tracked), &call);
}

}  // namespace stoker::nn
