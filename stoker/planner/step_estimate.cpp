#include "stoker/planner/step_estimate.h"

#include <algorithm>
#include <cmath>

#include "stoker/comm/traffic.h"
#include "stoker/engine/half_copies.h"
#include "stoker/engine/offload.h"
#include "stoker/parallel/pipeline_schedule.h"

namespace stoker {
namespace {

int64_t bytes_of(const at::Tensor& tensor) { return static_cast<int64_t>(tensor.nbytes()); }

int64_t bytes_of(const NamedTensors& tensors) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += bytes_of(tensor);
  return bytes;
}

/// Meta tensors in place of a model's parameters, so that laying them out leaves the model's own unchanged.
class MetaParameters {
 public:
  explicit MetaParameters(const Model& model) : parameters(model.parameters()) {
    for (nn::Parameter& parameter : parameters) {
      const at::Tensor fresh =
          kernels::placeholder(parameter.tensor.sizes(), at::kMeta).requires_grad_(parameter.tensor.requires_grad());
      const nn::StorageFormat storage = parameter.weight.storage();
      parameter.tensor = by_original_.try_emplace(parameter.tensor.unsafeGetTensorImpl(), fresh).first->second;
      parameter.weight = nn::Weight::shared(parameter.tensor);
      parameter.weight.set_storage(storage);
      parameter.initializer = nn::Initializer();
    }
  }

  /// Replaces the model's parameters in `blocks` with these.
  std::vector<BlockParameters> in_place_of(std::vector<BlockParameters> blocks) const {
    for (BlockParameters& block : blocks) {
      for (Tensors* tensors : {&block.own, &block.borrowed}) {
        for (at::Tensor& tensor : *tensors) tensor = by_original_.at(tensor.unsafeGetTensorImpl());
      }
    }
    return blocks;
  }

  std::vector<nn::Parameter> parameters;

 private:
  std::map<const void*, at::Tensor> by_original_;
};

/// Returns what a rank sends in a step to sum tied weights' gradients, and to gather matrices for the
/// optimizer.
traffic::Cost sent_for_update(const ParameterStore& store, const Optimizer& optimizer) {
  traffic::Cost sent;
  for (const ParameterStore::Bucket& bucket : store.buckets()) {
    sent += traffic::of_all_reduce(bytes_of(store.owned_gradients(bucket)), bucket.holders().size());
    if (store.shards_updates() && optimizer.needs() == Optimizer::Needs::kMatrices)
      sent += traffic::of_parts(bytes_of(bucket, store), store.mesh().replicas.size());
  }
  return sent;
}

}  // namespace

StepEstimate::StepEstimate(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
                           const ParallelOptions& parallel, const std::vector<int64_t>& block_costs)
    : parallel_(parallel), stages_(model, parallel, block_costs) {
  if (!options.device.is_gpu()) parallel_.offload = Offloading::kNone;
  for (int64_t rank = 0; rank < parallel.pipeline; ++rank)
    fixed_.push_back(fixed_costs(model, optimizer, options, rank));
}

StepEstimate::FixedCosts StepEstimate::fixed_costs(const Model& model, const Choice<Optimizer>& optimizer,
                                                   const EngineOptions& options, int64_t rank) const {
  const MetaParameters meta(model);
  const ParameterStore store(meta.parameters, 0, at::device(at::kMeta).dtype(options.full_type()),
                             shard(model, stages_, Mesh::fake(parallel_.shape(), rank), parallel_));
  const std::unique_ptr<Optimizer> built = optimizer.build({store});
  const std::unique_ptr<DataParallel> strategy =
      DataParallel::make(store, meta.in_place_of(parameters_of_blocks(model, stages_, rank)), parallel_);
  const DataParallel::Traffic sent = strategy->traffic(parallel_.stages_on_a_rank());
  const int64_t owned_bytes = store.owned_size() * store.values().element_size();

  FixedCosts costs{
      .per_step = {.sent = sent.per_step + sent_for_update(store, *built), .weights_updated = store.owned_size()},
      .sent_per_micro_batch = sent.per_micro_batch,
      .update_bytes = built->needs() == Optimizer::Needs::kElements ? 0 : owned_bytes,
      .final_buffer_bytes = strategy->final_buffer_bytes()};
  RankEstimate::Memory& memory = costs.per_step.memory;
  memory = {.weights = bytes_of(store.values()) + HalfCopies(store, options.half_type()).bytes(),
            .gradients = bytes_of(store.gradients()),
            .optimizer = bytes_of(built->state()) + bytes_of(built->whole_state()) + (options.ema ? owned_bytes : 0)};
  if (store.offloads()) {
    costs.per_step.offloaded_bytes = std::exchange(memory.optimizer, 0) + 2 * owned_bytes;
    memory.weights += Offload(store, options.half_type()).device_bytes() - owned_bytes;
    // The update's only buffer on the GPU is the bucket that is being uploaded.
    costs.update_bytes = 0;
    for (const ParameterStore::Bucket& bucket : store.buckets())
      costs.update_bytes = std::max(costs.update_bytes, bytes_of(bucket, store));
  }
  memory.weights += store.frozen_bytes();
  for (int64_t stage = rank; stage < stages_.count(); stage += parallel_.pipeline) {
    const Range blocks = stages_.blocks(stage);
    for (const int64_t index : blocks.numbers()) {
      memory.weights += bytes_of(model.block(index).buffers());
      for (const at::Tensor& parameter : model.block(index).uses()) costs.weights += parameter.numel();
      costs.buffers[index] = {strategy->forward_buffer_bytes(index, blocks),
                              strategy->backward_buffer_bytes(index, blocks, /*is_last_of_step=*/false),
                              strategy->backward_buffer_bytes(index, blocks, /*is_last_of_step=*/true)};
    }
  }
  return costs;
}

std::vector<RankEstimate> StepEstimate::ranks(const std::vector<ModelProfile::Block>& blocks, int64_t micro_batches,
                                              double multiple) const {
  std::vector<RankEstimate> result;
  for (int64_t rank = 0; const FixedCosts& fixed : fixed_) {
    RankEstimate& estimate = result.emplace_back(fixed.per_step);
    traffic::Cost sent;
    for (const int64_t index : stages_.blocks_of_rank(rank)) {
      const auto block = blocks.begin() + index;
      estimate.flops += static_cast<double>(block->flops) * multiple;
      sent += block->sent;
      if (block + 1 != blocks.end() && stages_.rank_of_block(index + 1) != rank) sent += {block->output_bytes, 1};
      if (index > 0 && stages_.rank_of_block(index - 1) != rank) sent += {(block - 1)->gradient_bytes, 1};
    }
    estimate.sent += {std::llround(static_cast<double>(sent.bytes) * multiple), sent.rounds * micro_batches};
    estimate.sent += micro_batches * fixed.sent_per_micro_batch;
    estimate.weights_passed = micro_batches * fixed.weights;
    RankEstimate::Memory& memory = estimate.memory;
    add_peak_of_passes(blocks, rank++, micro_batches, memory);
    memory.update = std::max<int64_t>(0, fixed.update_bytes - memory.activations - memory.buckets);
  }
  return result;
}

/// Follows the rank's schedule to find the moment at which activations and buffers together take the most memory.
void StepEstimate::add_peak_of_passes(const std::vector<ModelProfile::Block>& blocks, int64_t rank,
                                      int64_t micro_batches, RankEstimate::Memory& memory) const {
  const FixedCosts& fixed = fixed_[static_cast<size_t>(rank)];
  memory.buckets = fixed.final_buffer_bytes;
  const auto note = [&](int64_t activations, int64_t buffers) {
    if (activations + buffers > memory.activations + memory.buckets)
      std::tie(memory.activations, memory.buckets) = std::tie(activations, buffers);
  };
  const auto at = [&](int64_t index) -> const ModelProfile::Block& { return blocks[static_cast<size_t>(index)]; };

  int64_t kept = 0;
  const std::vector<Action> actions =
      pipeline_schedule(parallel_.schedule, {rank, parallel_.pipeline}, parallel_.stages_on_a_rank(), micro_batches);
  for (const Action& action : actions) {
    const Range own = stages_.blocks(action.stage);
    const int64_t received = own.begin > 0 ? at(own.begin - 1).output_bytes : 0;
    if (action.is_forward) {
      kept += received;
      for (int64_t i = own.begin; i < own.end; kept += at(i++).kept_bytes)
        note(kept + at(i).forward_peak, fixed.buffers.at(i).forward);
      continue;
    }
    for (int64_t i = own.end - 1; i >= own.begin; --i) {
      kept -= at(i).kept_bytes;
      const Buffers& buffers = fixed.buffers.at(i);
      note(kept + at(i).backward_peak, &action == &actions.back() ? buffers.last_backward : buffers.backward);
    }
    kept -= received;
  }
}

}  // namespace stoker
