#include "stoker/kernels/op.h"

#include <torch/autograd.h>

#include "stoker/base/scoped.h"
#include "stoker/base/trace.h"

namespace stoker::kernels {
namespace {

using torch::autograd::AutogradContext;

/// The only instance of LibTorch's `Function` template, which is slow to compile. Autograd sees just the inputs
/// that want a gradient.
struct TunedOp : torch::autograd::Function<TunedOp> {
  struct Call {
    const c10::intrusive_ptr<Op>* op;
    const Tensors* inputs;
  };

  static at::Tensor forward(AutogradContext* context, at::TensorList /*tracked*/, Call call) {
    Tensors saved;
    at::Tensor output = (*call.op)->forward(*call.inputs, saved);
    context->save_for_backward(std::move(saved));
    context->set_materialize_grads(false);
    context->saved_data["op"] = c10::IValue::make_capsule(*call.op);
    return output;
  }

  static Tensors backward(AutogradContext* context, const Tensors& output_gradients) {
    auto& op = static_cast<Op&>(*context->saved_data["op"].toCapsule());
    const at::Tensor& given = output_gradients[0];
    if (!given.defined()) return Tensors(op.count_wanted() + 1);
    TORCH_CHECK(!at::GradMode::is_enabled(), "the tuned kernels have no second derivative; use the aten kernels");
    const trace::Span span(op.name(), "backward");
    const Tensors gradients = op.backward(given, context->get_saved_variables());
    Tensors tracked;
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (op.wants_gradient(i)) tracked.push_back(gradients[i]);
    }
    tracked.emplace_back();  // For `call`.
    return tracked;
  }
};

}  // namespace

at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs) {
  Tensors tracked;
  for (const at::Tensor& input : inputs) {
    op->wanted_.push_back(at::GradMode::is_enabled() && input.defined() && input.requires_grad());
    if (op->wanted_.back()) tracked.push_back(input);
  }
  const trace::Span span(op->name(), "forward");
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::AutoGradMode tracks(!tracked.empty());
  Tensors unused;
  const at::Tensor output = tracked.empty() ? op->forward(inputs, unused)
                                            : TunedOp::apply(at::TensorList(tracked), TunedOp::Call{&op, &inputs});
  if (const auto& on_forward = Scoped<OpObserver>::current().on_forward) on_forward(*op, inputs, output);
  return output;
}

}  // namespace stoker::kernels
