#include "stoker/models/model.h"

#include <algorithm>
#include <set>

#include "stoker/base/error.h"
#include "stoker/config/value.h"
#include "stoker/models/lora.h"

namespace stoker {
namespace {

void mark_output_layer(std::vector<nn::Parameter>& parameters, const std::string& name) {
  bool is_marked = false;
  for (nn::Parameter& parameter : parameters) {
    parameter.purpose.is_output_layer =
        !name.empty() && parameter.tensor.requires_grad() && selects({name}, parameter.name);
    is_marked |= parameter.purpose.is_output_layer;
  }
  // A named layer that is frozen under adapters has no stand-in, since those are all alike.
  if (is_marked || std::ranges::any_of(parameters, is_adapter_matrix, &nn::Parameter::name)) return;
  std::set<const void*> seen;
  std::vector<nn::Parameter*> trainable;
  for (nn::Parameter& parameter : parameters) {
    if (parameter.tensor.requires_grad() && seen.insert(parameter.tensor.unsafeGetTensorImpl()).second)
      trainable.push_back(&parameter);
  }
  if (trainable.size() > 1 && trainable.back()->name.ends_with("bias")) trainable.pop_back();
  if (!trainable.empty()) trainable.back()->purpose.is_output_layer = true;
}

}  // namespace

Tensors Model::Block::uses() const {
  Tensors all = module->parameters();
  all.insert(all.end(), borrowed.begin(), borrowed.end());
  return all;
}

NamedTensors Model::Block::buffers() const {
  NamedTensors all;
  for (const auto& buffer : module->named_buffers()) all.emplace_back(join_keys(prefix, buffer.key()), buffer.value());
  return all;
}

Tensors Model::forward(const Tensors& inputs) const {
  nn::ForwardContext context;
  Tensors activations = prepare(inputs, context);
  return local_runner()(all_blocks(), std::move(activations), context);
}

BlockRunner Model::local_runner() const {
  return [this](Range range, Tensors activations, const nn::ForwardContext& context) {
    for (const int64_t index : range.numbers()) activations = block(index).forward(activations, context);
    return activations;
  };
}

void Model::set_training(bool training) const {
  for (const Block& block : blocks_) {
    if (block.module->is_training() != training) block.module->train(training);
  }
  for (const auto& norm : frozen_norms_) norm->eval();
}

void Model::freeze(const Patterns& patterns) {
  if (patterns.empty()) return;
  const std::vector<nn::Parameter> all = parameters();
  std::vector<std::string> names;
  for (const auto& [name, tensor] : state()) names.push_back(name);
  check_patterns_match(patterns, "freeze", names);
  for (const nn::Parameter& parameter : all) {
    if (selects(patterns, parameter.name)) parameter.tensor.set_requires_grad(false);
  }
  if (std::ranges::none_of(all, [](const nn::Parameter& parameter) { return parameter.tensor.requires_grad(); }))
    throw OptionError("freeze", R"(leaves nothing to train; take the head back, as in ["*", "!fc"])");

  for (const Block& block : blocks_) {
    for (const auto& module : block.module->named_modules(block.prefix)) {
      const auto is_selected = [&](const std::string& own) { return selects(patterns, join_keys(module.key(), own)); };
      const std::vector<std::string> own = module.value()->named_parameters(/*recurse=*/false).keys();
      if (nn::running_statistics_of(*module.value()).empty()) continue;
      if (own.empty() ? std::ranges::any_of(module.value()->named_buffers(/*recurse=*/false).keys(), is_selected)
                      : std::ranges::all_of(own, is_selected))
        frozen_norms_.push_back(module.value());
    }
  }
}

Tensors Model::running_statistics(int64_t block) const {
  const std::shared_ptr<torch::nn::Module>& root = this->block(block).module;
  std::vector<std::shared_ptr<torch::nn::Module>> modules = root->modules(/*include_self=*/false);
  modules.insert(modules.begin(), root);
  Tensors statistics;
  for (const auto& module : modules) {
    if (std::ranges::count(frozen_norms_, module) == 0)
      std::ranges::copy(nn::running_statistics_of(*module), std::back_inserter(statistics));
  }
  return statistics;
}

void Model::assign(const LazyStateDict& state) const {
  const at::NoGradGuard no_gradients;
  for (const auto& [name, buffer] : buffers()) {
    if (state.contains(name)) buffer.copy_(state.at(name)());
  }
  for (const nn::Parameter& parameter : parameters()) {
    if (!state.contains(parameter.name)) continue;
    const at::Tensor& tensor = parameter.tensor;
    const at::ScalarType type =
        parameter.weight.storage() == nn::StorageFormat::kBf16 ? at::kBFloat16 : tensor.scalar_type();
    if (kernels::is_placeholder(tensor)) tensor.set_data(at::empty(tensor.sizes(), tensor.options().dtype(type)));
    tensor.copy_(parameter.slice.of(parameter.oriented(state.at(parameter.name)())).reshape(tensor.sizes()));
  }
  for (const Block& block : blocks_) {
    for (const auto& module : block.module->named_modules(block.prefix)) {
      auto* layer = dynamic_cast<nn::Layer*>(module.value().get());
      for (const std::string& own : module.value()->named_parameters(/*recurse=*/false).keys()) {
        if (layer != nullptr && state.contains(join_keys(module.key(), own))) layer->note_loaded(own);
      }
    }
  }
}

std::vector<nn::Parameter> Model::parameters() const {
  std::vector<nn::Parameter> all;
  for (const Block& block : blocks_) {
    for (nn::Parameter& parameter : nn::parameters_of(*block.module, block.prefix)) all.push_back(std::move(parameter));
  }
  for (nn::Parameter& parameter : all) parameter.is_base = base_.contains(parameter.tensor.unsafeGetTensorImpl());
  mark_output_layer(all, output_layer);
  return all;
}

NamedTensors Model::buffers() const {
  NamedTensors all;
  for (const Block& block : blocks_) std::ranges::copy(block.buffers(), std::back_inserter(all));
  return all;
}

NamedTensors Model::state() const {
  NamedTensors all = buffers();
  for (const nn::Parameter& parameter : parameters())
    all.emplace_back(parameter.name, parameter.oriented(parameter.tensor));
  return all;
}

NamedTensors Model::metadata() const {
  NamedTensors all = buffers();
  for (const nn::Parameter& parameter : parameters())
    all.emplace_back(parameter.name,
                     parameter.oriented(kernels::placeholder(parameter.whole_shape, parameter.tensor.options())));
  return all;
}

}  // namespace stoker
