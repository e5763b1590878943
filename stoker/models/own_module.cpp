#include "stoker/models/own_module.h"

#include <c10/util/ScopeExit.h>

#include "stoker/base/log.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/policy.h"
#include "stoker/nn/stock_kernels.h"
#include "stoker/nn/subgraph.h"
#include "stoker/runtime/dry_run.h"

namespace stoker {
namespace {

/// Runs a user's module, with its stock layers on the tuned kernels unless that changes its results.
///
/// Those kernels return channels-last images. Code that reads raw pointers, or writes through a `view` that now has to
/// copy, would silently compute something else. So the first batch is run both ways, and the outputs are compared.
class StockModule {
 public:
  StockModule(std::shared_ptr<torch::nn::Module> module, std::shared_ptr<OwnModule::Forward> forward, bool may_tune)
      : module_(std::move(module)),
        forward_(std::move(forward)),
        is_tuned_(may_tune ? std::nullopt : std::optional(false)) {}

  Tensors operator()(Tensors inputs) {
    // Image data is channels-last, on which the `view` calls in many stock modules would fail.
    for (at::Tensor& input : inputs) input = input.contiguous();
    const Tensors parameters = module_->parameters();
    const bool has_kernels =
        !parameters.empty() && parameters[0].is_cpu() && kernels::is_tuned_for(parameters[0].options());
    if (!has_kernels || inputs.empty() || inputs[0].numel() == 0) return (*forward_)(inputs);
    if (!is_tuned_) is_tuned_ = gives_same_results(inputs);
    return *is_tuned_ ? run_tuned(inputs) : (*forward_)(inputs);
  }

 private:
  Tensors run_tuned(const Tensors& inputs) const {
    const nn::StockKernels tuned;
    return (*forward_)(inputs);
  }

  /// The comparison is in evaluation mode, where dropout draws nothing, and leaves the module as it was.
  bool gives_same_results(const Tensors& inputs) const {
    const Scoped unobserved(kernels::OpObserver{});
    const nn::Backup buffers(module_->buffers());
    at::Generator generator = at::globalContext().defaultGenerator(at::kCPU);
    const at::Tensor random_state = generator.get_state();
    std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modes{{module_, module_->is_training()}};
    for (const auto& inner : module_->modules(/*include_self=*/false)) modes.emplace_back(inner, inner->is_training());
    const auto restore = c10::make_scope_exit([&] {
      for (const auto& [inner, is_training] : modes) inner->train(is_training);
      buffers.restore();
      generator.set_state(random_state);
    });
    module_->eval();

    std::array<Tensors, 2> copies;
    for (Tensors& copy : copies)
      std::ranges::transform(inputs, std::back_inserter(copy), [](const at::Tensor& x) { return x.clone(); });
    Tensors expected = (*forward_)(copies[0]);
    for (at::Tensor& output : expected) output = output.defined() ? output.detach() : output;
    buffers.restore();
    generator.set_state(random_state);
    const double tolerance = Scoped<kernels::Policy>::current().half ? 0.1 : 1e-3;
    bool is_same = false;
    try {
      is_same =
          std::ranges::equal(run_tuned(copies[1]), expected, [&](const at::Tensor& ours, const at::Tensor& theirs) {
            if (!ours.defined() || !theirs.defined()) return ours.defined() == theirs.defined();
            const auto finite = [](const at::Tensor& x) { return x.detach().to(at::kDouble).nan_to_num(0, 0, 0); };
            return ours.sizes() == theirs.sizes() &&
                   (finite(ours) - finite(theirs)).norm().le(tolerance * finite(theirs).norm()).item<bool>();
          });
    } catch (const c10::Error&) {
      is_same = false;  // The module checks its strides, for example.
    }
    if (!is_same)
      log::info("the module's results depend on the memory order of its images, so it runs on LibTorch's kernels");
    return is_same;
  }

  std::shared_ptr<torch::nn::Module> module_;
  std::shared_ptr<OwnModule::Forward> forward_;
  std::optional<bool> is_tuned_;
};

/// Whether any parameter belongs to a module that is not one of Stoker's layers.
bool has_stock_layers(const torch::nn::Module& module) {
  return std::ranges::any_of(nn::parameters_of(module),
                             [](const nn::Parameter& parameter) { return !parameter.initializer; });
}

}  // namespace

std::unique_ptr<Model> OwnModule::build() const {
  if (!module_) throw OptionError("", "has no module; give it one");
  if (!built_->expired())
    throw OptionError("", "is one module, and this layout needs a second to try out; set train.micro_batch_size");
  TORCH_CHECK(!DryRun::device().is_meta(), "a dry run would empty the module's weights");

  // The deleter below undoes what `Model::freeze` did to the module, once the model is destroyed.
  Tensors trainable = module_->parameters();
  std::erase_if(trainable, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
  const std::shared_ptr<Forward> forward(new Forward(forward_), [module = module_, trainable](const Forward* own) {
    for (const at::Tensor& parameter : trainable) parameter.set_requires_grad(true);
    module->train(module->is_training());
    delete own;
  });
  *built_ = forward;
  auto model = std::make_unique<Model>();
  const auto runner = std::make_shared<StockModule>(module_, forward, has_stock_layers(*module_));
  model->add({"", module_, [runner](const Tensors& inputs) { return (*runner)(inputs); }});
  return model;
}

}  // namespace stoker
