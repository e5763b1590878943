#include "stoker/models/stock_runner.h"

#include <c10/util/ScopeExit.h>

#include "stoker/base/log.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/policy.h"
#include "stoker/nn/stock_kernels.h"
#include "stoker/nn/subgraph.h"

namespace stoker {
namespace {

/// What a forward pass may change: the module's buffers and LibTorch's generator.
class SideEffects {
 public:
  explicit SideEffects(const torch::nn::Module& module) : buffers_(module.buffers()) {}

  void undo() {
    buffers_.restore();
    generator_.set_state(random_state_);
  }

 private:
  nn::Backup buffers_;
  at::Generator generator_ = at::globalContext().defaultGenerator(at::kCPU);
  at::Tensor random_state_ = generator_.get_state();
};

Tensors transformed(Tensors tensors, at::Tensor (*function)(const at::Tensor&)) {
  for (at::Tensor& tensor : tensors) tensor = tensor.defined() ? function(tensor) : tensor;
  return tensors;
}

at::Tensor copy_of(const at::Tensor& tensor) { return tensor.clone(); }
at::Tensor in_row_major_order(const at::Tensor& tensor) { return tensor.contiguous(); }
at::Tensor finite_values_of(const at::Tensor& tensor) { return tensor.detach().to(at::kDouble).nan_to_num(0, 0, 0); }

}  // namespace

StockRunner::StockRunner(std::shared_ptr<torch::nn::Module> module, std::shared_ptr<OwnModule::Forward> forward)
    : module_(std::move(module)),
      forward_(std::move(forward)),
      may_tune_(std::ranges::any_of(nn::parameters_of(*module_),
                                    [](const nn::Parameter& parameter) { return !parameter.initializer; })) {}

Tensors StockRunner::operator()(Tensors inputs) {
  // Image data is channels-last, on which the `view` calls in many stock modules would fail.
  inputs = transformed(std::move(inputs), in_row_major_order);
  const at::Tensor parameter = may_tune_ ? module_->parameters().front() : at::Tensor();
  if (may_tune_ && parameter.is_cpu() && kernels::is_tuned_for(parameter.options()) && !inputs.empty() &&
      inputs[0].numel() > 0) {
    const bool is_safe = std::exchange(has_compared_, true) || gives_same_results(inputs);
    if (const std::optional<Tensors> outputs = is_safe ? run_tuned(inputs) : std::nullopt) return *outputs;
    may_tune_ = false;
    log::info("the module depends on the memory order of its tensors, so it runs on LibTorch's kernels");
  }
  return (*forward_)(inputs);
}

std::optional<Tensors> StockRunner::run_tuned(const Tensors& inputs) const {
  SideEffects effects(*module_);
  try {
    const nn::StockKernels tuned;
    const Tensors outputs = (*forward_)(transformed(inputs, copy_of));
    if (!tuned.has_missed_a_change()) return transformed(outputs, in_row_major_order);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::exception& error) {
    // The module may have checked its strides. Any other error comes again on LibTorch's kernels.
    log::write(log::Level::kFileOnly, fmt::format("on the tuned kernels, the module failed: {}", error.what()));
  }
  effects.undo();
  return std::nullopt;
}

/// The comparison is in evaluation mode, where dropout draws nothing.
bool StockRunner::gives_same_results(const Tensors& inputs) const {
  const Scoped unobserved(kernels::OpObserver{});
  SideEffects effects(*module_);
  std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modes{{module_, module_->is_training()}};
  for (const auto& inner : module_->modules(/*include_self=*/false)) modes.emplace_back(inner, inner->is_training());
  const auto restore = c10::make_scope_exit([&] {
    for (const auto& [inner, is_training] : modes) inner->train(is_training);
    effects.undo();
  });
  module_->eval();

  const Tensors expected = transformed((*forward_)(transformed(inputs, copy_of)), finite_values_of);
  effects.undo();
  const kernels::Policy& policy = Scoped<kernels::Policy>::current();
  const double tolerance = policy.half || policy.int16 ? 0.1 : 1e-3;
  return std::ranges::equal(transformed(run_tuned(inputs).value_or(Tensors()), finite_values_of), expected,
                            [&](const at::Tensor& ours, const at::Tensor& theirs) {
                              if (!ours.defined() || !theirs.defined()) return ours.defined() == theirs.defined();
                              return ours.sizes() == theirs.sizes() &&
                                     (ours - theirs).norm().le(tolerance * theirs.norm()).item<bool>();
                            });
}

}  // namespace stoker
