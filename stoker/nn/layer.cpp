#include "stoker/nn/layer.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <limits>

#include "stoker/base/value.h"
#include "stoker/runtime/rehearsal.h"
#include "stoker/runtime/threads.h"

namespace stoker::nn {

at::Tensor placeholder(at::IntArrayRef shape, const at::TensorOptions& options) {
  return at::empty_strided(shape, std::vector<int64_t>(shape.size(), 0), options)
      .fill_(std::numeric_limits<float>::quiet_NaN());
}

bool is_placeholder(const at::Tensor& tensor) {
  return tensor.dim() > 0 && std::ranges::count(tensor.strides(), 0) == tensor.dim();
}

void Initializer::fill(const at::Tensor& target, Random random, at::IntArrayRef whole_shape, const Slice& slice) const {
  if (kind == Kind::kConstant || target.is_meta()) {
    target.fill_(scale);
    return;
  }
  const at::Tensor values = at::empty(target.sizes(), at::kFloat);
  auto* data = values.data_ptr<float>();
  // A slice is runs of consecutive elements, which stand `period` apart in the whole.
  const auto dimension = static_cast<size_t>(slice.dimension);
  const int64_t run = c10::multiply_integers(target.sizes().slice(dimension));
  const int64_t period = c10::multiply_integers(whole_shape.slice(dimension));
  const int64_t first = slice.range ? slice.range->begin * (period / whole_shape[dimension]) : 0;
  parallel_each(values.numel(), 8, [&](int64_t place) {
    const int64_t i = first + place / run * period + place % run;
    data[place] = static_cast<float>(scale * (kind == Kind::kNormal ? random.normal(i) : random.uniform(i, -1, 1)));
  });
  target.copy_(values);
}

void Layer::describe(const std::string& name, Parameter& parameter) const {
  if (const auto found = declared_.find(name); found != declared_.end())
    std::tie(parameter.initializer, parameter.purpose, parameter.whole_shape, parameter.slice) = found->second;
  parameter.is_loaded = loaded_.contains(name) && !is_placeholder(parameter.tensor);
}

at::Tensor Layer::declare(const std::string& name, at::IntArrayRef shape, Initializer initializer, Purpose purpose,
                          const Slice& slice) {
  declared_[name] = {initializer, purpose, shape.vec(), slice};
  std::vector<int64_t> own = shape.vec();
  if (slice.range) own.at(static_cast<size_t>(slice.dimension)) = slice.range->size();
  return register_parameter(name, placeholder(own, Rehearsal::device()));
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
