#include "stoker/models/model.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/value.h"

namespace stoker {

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

Tensors Model::forward(Tensors inputs) const {
  for (const Block& block : blocks_) inputs = block.forward(inputs);
  return inputs;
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
  refuse_idle_patterns(patterns, "freeze", names);
  for (const nn::Parameter& parameter : all) {
    if (selects(patterns, parameter.name)) parameter.tensor.set_requires_grad(false);
  }
  if (std::ranges::none_of(all, [](const nn::Parameter& parameter) { return parameter.tensor.requires_grad(); }))
    throw OptionError("freeze", R"(leaves nothing to train; take the head back, as in ["*", "!fc"])");

  for (const Block& block : blocks_) {
    for (const auto& module : block.module->named_modules(block.prefix)) {
      const auto is_selected = [&](const std::string& own) { return selects(patterns, join_keys(module.key(), own)); };
      const std::vector<std::string> own = module.value()->named_parameters(/*recurse=*/false).keys();
      if (module.value()->named_buffers(/*recurse=*/false).contains("running_mean") &&
          (own.empty() ? is_selected("running_mean") : std::ranges::all_of(own, is_selected)))
        frozen_norms_.push_back(module.value());
    }
  }
}

bool Model::is_frozen_statistic(const at::Tensor& buffer) const {
  return std::ranges::any_of(frozen_norms_, [&](const auto& norm) {
    return std::ranges::any_of(norm->buffers(), [&](const at::Tensor& own) { return own.is_same(buffer); });
  });
}

void Model::assign(const TensorFeed& feed) const {
  const at::NoGradGuard no_gradients;
  for (const auto& [name, buffer] : buffers()) {
    if (feed.contains(name)) buffer.copy_(feed.at(name)());
  }
  for (const nn::Parameter& parameter : parameters()) {
    if (!feed.contains(parameter.name)) continue;
    const at::Tensor& tensor = parameter.tensor;
    if (nn::is_placeholder(tensor)) tensor.set_data(at::empty(tensor.sizes(), tensor.options()));
    tensor.copy_(parameter.slice.of(feed.at(parameter.name)()));
  }
  for (const Block& block : blocks_) {
    for (const auto& module : block.module->named_modules(block.prefix)) {
      auto* layer = dynamic_cast<nn::Layer*>(module.value().get());
      for (const std::string& own : module.value()->named_parameters(/*recurse=*/false).keys()) {
        if (layer != nullptr && feed.contains(join_keys(module.key(), own))) layer->note_loaded(own);
      }
    }
  }
}

std::vector<nn::Parameter> Model::parameters() const {
  std::vector<nn::Parameter> all;
  for (const Block& block : blocks_) {
    for (nn::Parameter& parameter : nn::parameters_of(*block.module, block.prefix)) all.push_back(std::move(parameter));
  }
  return all;
}

NamedTensors Model::buffers() const {
  NamedTensors all;
  for (const Block& block : blocks_) std::ranges::copy(block.buffers(), std::back_inserter(all));
  return all;
}

NamedTensors Model::state() const {
  NamedTensors all = buffers();
  for (const nn::Parameter& parameter : parameters()) all.emplace_back(parameter.name, parameter.tensor);
  return all;
}

NamedTensors Model::outline() const {
  NamedTensors all = buffers();
  for (const nn::Parameter& parameter : parameters())
    all.emplace_back(parameter.name, nn::placeholder(parameter.whole_shape, parameter.tensor.options()));
  return all;
}

}  // namespace stoker
