#include "stoker/nn/layer.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <limits>

#include <cmath>
#include "stoker/base/text.h"
#include "stoker/config/value.h"
#include "stoker/runtime/dry_run.h"
#include "stoker/runtime/threads.h"

namespace stoker::nn {

Initializer Initializer::by_fan_in(int64_t fan_in) { return uniform(1 / std::sqrt(static_cast<double>(fan_in))); }

void Initializer::fill(const at::Tensor& target, Random random, at::IntArrayRef whole_shape, const Slice& slice) const {
  if (kind == Kind::kConstant || target.is_meta()) {
    target.fill_(scale);
    return;
  }
  const at::Tensor values = at::empty(target.sizes(), at::kFloat);
  auto* data = values.data_ptr<float>();
  // A slice consists of runs of consecutive elements, which are `period` apart in the whole tensor.
  const auto dimension = static_cast<size_t>(slice.dimension);
  const int64_t run = c10::multiply_integers(target.sizes().slice(dimension)) / slice.parts;
  const int64_t period = c10::multiply_integers(whole_shape.slice(dimension)) / slice.parts;
  const int64_t first = slice.range ? slice.range->begin * (period * slice.parts / whole_shape[dimension]) : 0;
  parallel_each(values.numel(), 8, [&](int64_t place) {
    const int64_t i = first + place / run * period + place % run;
    data[place] = static_cast<float>(scale * (kind == Kind::kNormal ? random.normal(i) : random.uniform(i, -1, 1)));
  });
  if (kind == Kind::kIdentity) {
    const at::Tensor copying = values.slice(0, 0, values.size(1)).zero_();
    copying.select(3, values.size(3) / 2).select(2, values.size(2) / 2).diagonal().fill_(1);
  }
  target.copy_(values);
}

void Layer::describe(const std::string& name, Parameter& parameter) const {
  if (const auto found = declared_.find(name); found != declared_.end()) {
    std::string full_name = std::move(parameter.name);
    parameter = found->second;
    parameter.name = std::move(full_name);
  }
  parameter.is_loaded = loaded_.contains(name) && !kernels::is_placeholder(parameter.tensor);
}

Weight Layer::declare(const std::string& name, at::IntArrayRef shape, Initializer initializer, Purpose purpose,
                      const Slice& slice) {
  std::vector<int64_t> own = shape.vec();
  if (slice.range) own.at(static_cast<size_t>(slice.dimension)) = slice.range->size() * slice.parts;
  Weight weight = Weight::shared(register_parameter(name, kernels::placeholder(own, DryRun::device())));
  declared_.insert_or_assign(
      name, Parameter{name, weight.tensor(), initializer, purpose, shape.vec(), slice, /*is_loaded=*/false, weight});
  return weight;
}

void Layer::tie(const std::string& name, const Layer& owner, const std::string& original) {
  const Parameter& tied = declared_[name] = owner.declared_.at(original);
  register_parameter(name, tied.tensor, tied.tensor.requires_grad());
}

void Layer::register_at(const std::string& path, std::shared_ptr<Module> child) {
  const std::vector<std::string> names = split(path, '.');
  Module* parent = this;
  for (const std::string& name : std::span(names).first(names.size() - 1)) {
    if (!parent->named_children().contains(name)) parent->register_module(name, std::make_shared<Module>());
    parent = parent->named_children()[name].get();
  }
  parent->register_module(names.back(), std::move(child));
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

bool has_collective_layer(const torch::nn::Module& module) {
  const auto* layer = dynamic_cast<const Layer*>(&module);
  return (layer != nullptr && layer->is_collective()) ||
         std::ranges::any_of(module.children(), [](const auto& child) { return has_collective_layer(*child); });
}

Tensors running_statistics_of(const torch::nn::Module& module) {
  const auto* layer = dynamic_cast<const Layer*>(&module);
  Tensors statistics = layer != nullptr ? layer->running_statistics() : Tensors();
  if (!statistics.empty()) return statistics;
  for (const auto& buffer : module.named_buffers(/*recurse=*/false)) {
    if (buffer.value().dim() == 1 && (buffer.key().ends_with("running_mean") || buffer.key().ends_with("running_var")))
      statistics.push_back(buffer.value());
  }
  return statistics;
}

}  // namespace stoker::nn
