#include "stoker/engine/footprint.h"

#include <map>

#include "stoker/engine/reducer.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/rehearsal.h"

namespace stoker {
namespace {

int64_t bytes_of(const at::Tensor& tensor) { return tensor.defined() ? static_cast<int64_t>(tensor.nbytes()) : 0; }

/// Hands each of a model's parameters to the first layer that uses it.
class Claims {
 public:
  explicit Claims(const Model& model) {
    for (const nn::Parameter& parameter : model.parameters())
      names_.try_emplace(parameter.tensor.unsafeGetTensorImpl(), parameter.name);
  }

  void claim(const at::Tensor& tensor, Footprint::Layer& layer) {
    const auto found = names_.find(tensor.unsafeGetTensorImpl());
    if (found == names_.end()) return;
    const bool is_first_use = claimed_.insert(found->first).second;
    if (layer.parameters == 0) layer.name = found->second.substr(0, found->second.rfind('.'));
    if (is_first_use) layer.parameters += tensor.numel();
  }

 private:
  std::map<const void*, std::string> names_;
  std::set<const void*> claimed_;
};

}  // namespace

Footprint::Footprint(const Model& model, const Task& task, const Choice<Optimizer>& optimizer,
                     const EngineOptions& options, const ParallelOptions& parallel)
    : model_(model),
      task_(task),
      options_(at::device(Rehearsal::device()).dtype(options.full_type())),
      parameters_(model.parameters(), 0, options_, parallel.sharding(0, parallel.data.value_or(1))),
      passes_(model, task, options, parameters_) {
  lasting_ = {.weights = bytes_of(passes_.policy().rounded_masters),
              .gradients = bytes_of(parameters_.gradients()),
              .buckets = bytes_in_flight(parameters_, parallel.data.value_or(1))};
  for (const auto& [name, buffer] : model.buffers()) {
    if (buffer.is_floating_point()) buffer.set_data(buffer.to(options_));
    lasting_.weights += bytes_of(buffer);
  }
  for (const nn::Parameter& parameter : model.parameters()) {
    if (!parameter.tensor.requires_grad()) lasting_.weights += bytes_of(parameter.tensor);
  }
  lasting_.weights += bytes_of(parameters_.values());
  const std::unique_ptr<Optimizer> built = optimizer.build({parameters_});
  for (const auto& [kind, state] : built->state()) lasting_.optimizer += bytes_of(state);
  for (const auto& [name, state] : built->whole_state()) lasting_.optimizer += bytes_of(state);
  if (options.ema) lasting_.optimizer += parameters_.owned_size() * parameters_.values().element_size();
  for (const ParameterStore::Entry& entry : parameters_.entries()) {
    // Under ZeRO 2 these live in the buckets, which are counted apart.
    if (!entry.tensor.grad().defined()) entry.tensor.mutable_grad() = at::zeros_like(entry.tensor);
  }
  model.set_training(true);
}

std::vector<Footprint::Layer> Footprint::layers(const Batch& batch) {
  std::vector<Layer> layers;
  Claims claims(model_);
  const Scoped observer(kernels::Observer{[&](const kernels::Op& op, const Tensors& inputs, const at::Tensor& output) {
    Layer& layer = layers.emplace_back("", std::string(op.name()), output.sizes().vec(), 0, op.flops(inputs));
    for (const at::Tensor& input : inputs) claims.claim(input, layer);
  }});
  const Scoped policy(kernels::Policy{});
  const at::NoGradGuard no_gradients;
  const Batch moved = batch.to(options_);
  Tensors values = task_.inputs(moved);
  for (const Model::Block& block : model_.blocks()) {
    values = block.forward(values);
    if (&block == &model_.blocks().back()) {
      // A loss may hold the last layer.
      const auto first = std::ssize(layers);
      task_.score(values, moved);
      layers.erase(
          std::remove_if(layers.begin() + first, layers.end(), [](const Layer& layer) { return layer.flops == 0; }),
          layers.end());
    }
    Layer rest{block.prefix.empty() ? block.module->name() : block.prefix, "", values.at(0).sizes().vec()};
    for (const at::Tensor& parameter : block.module->parameters()) claims.claim(parameter, rest);
    if (rest.parameters > 0) layers.push_back(rest);
  }
  return layers;
}

Footprint::Memory Footprint::memory(const Batch& batch, int64_t micro_batch_size, int64_t prefetched) {
  const Batch part = batch.to(options_).slice(0, micro_batch_size);
  reset_peak_memory(options_.device());
  const int64_t before = memory_use(options_.device()).live;
  passes_.backward(passes_.forward(part), task_.denominators(batch));
  Memory memory = lasting_;
  memory.activations = memory_use(options_.device()).peak - before;
  memory.batches = (1 + prefetched) * batch.bytes();
  return memory;
}

}  // namespace stoker
