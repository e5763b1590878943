#include "stoker/nn/layer.h"

#include <algorithm>
#include <limits>

#include "stoker/base/value.h"
#include "stoker/runtime/rehearsal.h"
#include "stoker/runtime/threads.h"

namespace stoker::nn {

void Initializer::fill(const at::Tensor& target, Random random) const {
  if (kind == Kind::kConstant || target.is_meta()) {
    target.fill_(scale);
    return;
  }
  const at::Tensor values = at::empty(target.sizes(), at::kFloat);
  auto* data = values.data_ptr<float>();
  parallel_each(values.numel(), 8, [&](int64_t i) {
    data[i] = static_cast<float>(scale * (kind == Kind::kNormal ? random.normal(i) : random.uniform(i, -1, 1)));
  });
  target.copy_(values);
}

void Layer::describe(const std::string& name, Parameter& parameter) const {
  if (const auto found = declared_.find(name); found != declared_.end())
    std::tie(parameter.initializer, parameter.purpose) = found->second;
}

at::Tensor Layer::declare(const std::string& name, at::IntArrayRef shape, Initializer initializer, Purpose purpose) {
  declared_[name] = {initializer, purpose};
  const at::Tensor one_element = at::empty_strided(shape, std::vector<int64_t>(shape.size(), 0), Rehearsal::device());
  return register_parameter(name, one_element.fill_(std::numeric_limits<float>::quiet_NaN()));
}

std::vector<Parameter> parameters_of(const torch::nn::Module& module, const std::string& prefix) {
  const auto* layer = dynamic_cast<const Layer*>(&module);
  std::vector<Parameter> parameters;
  for (const auto& own : module.named_parameters(/*recurse=*/false)) {
    Parameter& parameter = parameters.emplace_back(join_keys(prefix, own.key()), own.value());
    if (layer != nullptr) layer->describe(own.key(), parameter);
    if (module.name().starts_with("torch::nn::Embedding")) parameter.purpose = {Role::kEmbedding};
  }
  for (const auto& child : module.named_children()) {
    for (Parameter& parameter : parameters_of(*child.value(), join_keys(prefix, child.key()))) {
      parameters.push_back(std::move(parameter));
    }
  }
  return parameters;
}

bool joins_ranks(const torch::nn::Module& module) {
  const auto* layer = dynamic_cast<const Layer*>(&module);
  return (layer != nullptr && layer->joins_ranks()) ||
         std::ranges::any_of(module.children(), [](const auto& child) { return joins_ranks(*child); });
}

}  // namespace stoker::nn
