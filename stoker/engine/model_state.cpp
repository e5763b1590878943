#include "stoker/engine/model_state.h"

#include <algorithm>

#include "stoker/runtime/allocator.h"

namespace stoker {
namespace {

/// Broadcasts rank 0's values of the tensors that Stoker does not initialise, which may differ between processes.
void broadcast_given_values(const Model& model, const Group& group) {
  if (group.size() == 1) return;
  NamedTensors given = model.buffers();
  for (const nn::Parameter& parameter : model.parameters()) {
    if (!parameter.initializer) given.emplace_back(parameter.name, parameter.tensor.detach());
  }
  for (const auto& [name, tensor] : given) {
    const at::Tensor dense = tensor.cpu().contiguous();
    group.broadcast(dense.view(-1))->wait();
    tensor.copy_(dense);
  }
}

/// Moves the buffers of this rank's blocks to the device, and returns them.
NamedTensors place_buffers(const Model& model, const Stages& stages, const Mesh& mesh,
                           const at::TensorOptions& options) {
  broadcast_given_values(model, mesh.world);
  NamedTensors buffers;
  for (const int64_t block : stages.blocks_of_rank(mesh.pipeline.rank()))
    std::ranges::copy(model.block(block).buffers(), std::back_inserter(buffers));
  for (const auto& [name, buffer] : buffers) buffer.set_data(move_to(buffer, options).contiguous());
  return buffers;
}

Tensors statistics_of_rank(const Model& model, const Stages& stages, const Mesh& mesh) {
  Tensors statistics;
  for (const int64_t block : stages.blocks_of_rank(mesh.pipeline.rank()))
    std::ranges::copy(model.running_statistics(block), std::back_inserter(statistics));
  return statistics;
}

/// Returns a number that grows whenever LibTorch changes one of the parameters in place.
template <class Parameters>
int64_t version_of(const Parameters& parameters) {
  int64_t version = 0;
  for (const nn::Parameter& parameter : parameters) version += parameter.tensor._version();
  return version;
}

}  // namespace

ModelState::ModelState(const Model& model, const EngineOptions& options, const Layout& layout, uint64_t seed,
                       const at::TensorOptions& tensor_options)
    : model_(model),
      stages_(model, layout.parallel, layout.block_costs),
      buffers_(place_buffers(model, stages_, layout.mesh, tensor_options)),
      parameters_(model.parameters(), seed, tensor_options, shard(model, stages_, layout.mesh, layout.parallel)),
      offload_(parameters_.offloads() ? std::make_unique<Offload>(parameters_, options.half_type()) : nullptr),
      data_parallel_(
          DataParallel::make(parameters_, parameters_of_blocks(model, stages_, mesh().pipeline.rank()), layout.parallel,
                             offload_ ? std::bind_front(&Offload::start_download, offload_.get()) : BucketHook())),
      half_copies_(parameters_, options.half_type()),
      packed_(parameters_, options),
      statistics_(statistics_of_rank(model, stages_, mesh())),
      trainable_version_(version_of(parameters_.entries())),
      frozen_version_(version_of(parameters_.frozen())) {
  if (options.ema) average_.emplace(parameters_, buffers_, *options.ema);
  if (offload_) offload_->upload_weights();
}

void ModelState::prepare_for_forward(bool training) {
  detect_outside_changes();
  half_copies_.refresh();
  packed_.pack();
  model_.set_training(training);
}

void ModelState::sync_weights() {
  half_copies_.invalidate(/*frozen_too=*/false);
  if (offload_) {
    offload_->upload_weights();
  } else {
    data_parallel_->sync_weights();
  }
}

void ModelState::note_new_weights() {
  half_copies_.invalidate(/*frozen_too=*/true);
  if (offload_) offload_->upload_weights();
}

void ModelState::detect_outside_changes() {
  if (std::exchange(needs_sync_, false)) sync_weights();
  const int64_t frozen = version_of(parameters_.frozen());
  if (std::exchange(frozen_version_, frozen) != frozen) note_new_weights();
  const int64_t trainable = version_of(parameters_.entries());
  if (std::exchange(trainable_version_, trainable) == trainable) return;
  if (parameters_.has_only_owned_values()) {
    throw InputError("the model's weights were changed while {}; load weights before making the Engine",
                     offload_ ? "they were offloaded" : "ZeRO 3 had sharded them");
  }
  half_copies_.invalidate(/*frozen_too=*/false);
}

void ModelState::update_average(int64_t number) {
  if (!average_) return;
  average_->update(number);
  has_average_ = true;
}

void ModelState::with_average(const std::function<void()>& work) {
  detect_outside_changes();
  swap_with_average();
  try {
    work();
  } catch (...) {
    // The other ranks may not have failed, so nothing is sent until the engine is next used.
    if (average_ && has_average_) {
      average_->swap();
      needs_sync_ = true;
    }
    throw;
  }
  swap_with_average();
}

void ModelState::resume(int64_t updates) {
  has_average_ = updates > 0;
  swap_with_average();
}

void ModelState::swap_with_average() {
  if (!average_ || !has_average_) return;
  const Scoped accounting(Accounting{.counts = false});
  if (offload_) offload_->wait_for_uploads();
  average_->swap();
  sync_weights();
}

}  // namespace stoker
