#include "stoker/planner/model_profile.h"

#include <map>
#include <set>

#include "stoker/comm/traffic.h"
#include "stoker/engine/half_copies.h"
#include "stoker/kernels/op.h"
#include "stoker/models/lora.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/dry_run.h"

namespace stoker {
namespace {

/// Counts each of a model's parameters for the first layer that uses it.
class ParameterCounter {
 public:
  explicit ParameterCounter(const Model& model) {
    for (const nn::Parameter& parameter : model.parameters())
      names_.try_emplace(parameter.tensor.unsafeGetTensorImpl(), parameter.name);
  }

  void count(const at::Tensor& tensor, ModelProfile::Layer& layer) {
    const auto found = names_.find(tensor.unsafeGetTensorImpl());
    if (found == names_.end()) return;
    const bool is_first_use = counted_.insert(found->first).second;
    const std::string module = found->second.substr(0, found->second.rfind('.'));
    if (layer.parameters == 0) {
      layer.name = module;
    } else if (tensor.dim() > 1 && layer.operation == "linear" && !is_adapter_matrix(found->second)) {
      layer.name += "+" + module.substr(module.rfind('.') + 1);  // Several linear layers run as one product.
    }
    if (is_first_use) layer.parameters += tensor.numel();
  }

 private:
  std::map<const void*, std::string> names_;
  std::set<const void*> counted_;
};

/// Attributes memory and traffic to whichever block is running.
class BlockMeter {
 public:
  BlockMeter(at::Device device, size_t count) : blocks(count), device_(device), floors_(count), running_(count) {
    restart();
  }

  void start_forward(size_t block) { floors_[block] = memory_use(device_).live; }

  void end_forward(size_t block, const Tensors& outputs) {
    ModelProfile::Block& own = blocks[block];
    own.kept_bytes = memory_use(device_).live - floors_[block];
    own.forward_peak = take(block);
    for (const at::Tensor& output : outputs) {
      if (!output.defined()) continue;
      own.output_bytes += static_cast<int64_t>(output.nbytes());
      if (output.requires_grad()) own.gradient_bytes += static_cast<int64_t>(output.nbytes());
      if (output.grad_fn() && hooked_.emplace(output.grad_fn()->sequence_nr()).second)
        output.register_hook([this, block](const at::Tensor& /*gradient*/) { start_backward(block); });
    }
  }

  void start_backward(size_t block) {
    if (block >= running_) return;
    end_backward();
    running_ = block;
  }

  void end_backward() {
    if (running_ < blocks.size()) blocks[running_].backward_peak = take(running_);
  }

  std::vector<ModelProfile::Block> blocks;

 private:
  int64_t take(size_t block) {
    const int64_t peak = memory_use(device_).peak - floors_[block];
    blocks[block].sent += traffic::sent() - sent_;
    restart();
    return peak;
  }

  void restart() {
    reset_peak_memory(device_);
    sent_ = traffic::sent();
  }

  at::Device device_;
  std::vector<int64_t> floors_;
  std::set<uint64_t> hooked_;  // A tensor that is passed on belongs to the block that made it.
  size_t running_;
  traffic::Cost sent_;
};

}  // namespace

ModelProfile::ModelProfile(const Model& model, const Task& task, const EngineOptions& options)
    : model_(model),
      task_(task),
      engine_(options),
      options_(at::device(DryRun::device()).dtype(options.full_type())),
      parameters_(model.parameters(), 0, options_) {
  for (const auto& [name, buffer] : model.buffers()) {
    if (buffer.is_floating_point()) buffer.set_data(buffer.to(options_));
  }
  model.set_training(true);
}

std::vector<ModelProfile::Layer> ModelProfile::layers(const Batch& batch) const {
  std::vector<Layer> layers;
  ParameterCounter counter(model_);
  const Scoped observer(
      kernels::OpObserver{[&](const kernels::Op& op, const Tensors& inputs, const at::Tensor& output) {
        if (op.name() == "cast") return;
        Layer& layer =
            layers.emplace_back("", std::string(op.name()), output.sizes().vec(), 0, op.flops(inputs), op.is_tuned());
        for (const at::Tensor& input : inputs) counter.count(input, layer);
      }});
  // The CPU's kernels report their FLOPs, and in full precision no casts are listed.
  const StageRunner runner(model_, task_, {.device = {{"cpu"}}}, options_.device());
  const at::NoGradGuard no_gradients;
  auto [values, context] = runner.prepare(batch.to(options_));
  for (const int64_t index : model_.all_blocks().numbers()) {
    values = runner.forward({index, index + 1}, std::move(values), context);
    const Model::Block& block = model_.block(index);
    Layer rest{block.prefix.empty() ? block.module->name() : block.prefix, "", values.at(0).sizes().vec()};
    for (const at::Tensor& parameter : block.module->parameters()) counter.count(parameter, rest);
    if (rest.parameters > 0) layers.push_back(rest);
  }
  return layers;
}

std::vector<ModelProfile::Block> ModelProfile::blocks(const Batch& batch, Recomputation recomputation,
                                                      const Mesh& mesh) const {
  EngineOptions options = engine_;
  options.recompute = recomputation;
  options.device = {{"cpu"}};
  std::vector<Block> on_cpu = measure(batch, options, mesh);
  if (!engine_.device.is_gpu() || !options_.device().is_meta()) return on_cpu;
  options.device = engine_.device;
  std::vector<Block> on_gpu = measure(batch, options, mesh);
  for (size_t i = 0; i < on_gpu.size(); ++i) on_gpu[i].flops = on_cpu[i].flops;  // The GPU's kernels report none.
  return on_gpu;
}

std::vector<ModelProfile::Block> ModelProfile::measure(const Batch& batch, const EngineOptions& options,
                                                       const Mesh& mesh) const {
  const StageRunner runner(model_, task_, options, options_.device());
  HalfCopies half_copies(parameters_, options.half_type());
  half_copies.refresh();
  Batch moved = batch.to(options_);
  moved.is_for_gpu = options.device.is_gpu();
  const size_t count = model_.blocks().size();
  BlockMeter meter(options_.device(), count);
  auto [values, context] = runner.prepare(moved, {.mesh = mesh});
  Tensors gradients;
  for (size_t i = 0; i < count; ++i) {
    std::optional<int64_t> flops;
    const Scoped observer(
        kernels::OpObserver{[&](const kernels::Op& op, const Tensors& inputs, const at::Tensor& /*output*/) {
          flops = flops.value_or(0) + op.flops(inputs);
        }});
    meter.start_forward(i);
    values = runner.forward(Range{0, 1}.shifted(static_cast<int64_t>(i)), std::move(values), context);
    if (i + 1 == count) {
      const Scores scores = runner.score(values, moved);
      values = scores.losses;
      gradients = loss_gradients(scores, task_.denominators(batch));
    }
    meter.end_forward(i, values);
    int64_t weights = 0;
    for (const at::Tensor& parameter : model_.blocks()[i].uses()) weights += parameter.numel();
    meter.blocks[i].flops = flops.value_or(2 * weights * batch.size()) * (options.recompute.covers(i, count) ? 4 : 3);
  }
  runner.backward(values, gradients);
  meter.end_backward();
  return meter.blocks;
}

}  // namespace stoker
