#include "stoker/models/model.h"

#include <algorithm>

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
