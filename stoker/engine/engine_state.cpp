// What of the engine goes into a checkpoint, and the exchange of the weights with their average.
#include <set>

#include "stoker/base/scoped.h"
#include "stoker/engine/engine.h"
#include "stoker/engine/placement.h"
#include "stoker/engine/running_statistics.h"
#include "stoker/engine/scattered.h"
#include "stoker/engine/weight_average.h"
#include "stoker/runtime/allocator.h"

namespace stoker {
namespace {

/// Adds what a flat buffer has of a parameter. It is laid out by `Bucket::local` if `is_local`, and else by `range`.
void add_piece(std::vector<Piece>& pieces, const std::string& name, const ParameterStore::Entry& entry,
               const ParameterStore::Bucket& bucket, const at::Tensor& buffer, bool is_local) {
  const Range elements = Range{0, entry.tensor.numel()}.shifted(entry.range.begin);
  const Range held = is_local ? elements.overlap(bucket.owned) : elements;
  if (held.empty()) return;
  pieces.push_back({name, slice(buffer, held.shifted(is_local ? bucket.local.begin - bucket.owned.begin : 0)),
                    entry.whole_shape, entry.slice, held.begin - elements.begin, entry.is_channels_last()});
}

}  // namespace

void Engine::with_final_weights(const std::function<void()>& work) {
  refresh_weights();
  swap_with_average();
  try {
    work();
  } catch (...) {
    // The other ranks may not have failed, so nothing is sent until the engine is next used.
    if (average_ && updates_ > 0) {
      average_->swap();
      are_weights_unshared_ = true;
    }
    throw;
  }
  swap_with_average();
}

void Engine::refresh_weights() {
  if (std::exchange(are_weights_unshared_, false)) share_updated_values();
  const int64_t version = count_changes_to_parameters();
  if (std::exchange(parameters_version_, version) == version) return;
  if (parameters_.shards_values())
    throw InputError(
        "the model's weights were changed while ZeRO 3 had sharded them; load weights before making the Engine");
  note_new_weights();
}

int64_t Engine::count_changes_to_parameters() const {
  int64_t changes = 0;
  for (const ParameterStore::Entry& entry : parameters_.entries()) changes += entry.tensor._version();
  return changes;
}

void Engine::swap_with_average() {
  if (!average_ || updates_ == 0) return;
  const Scoped accounting(Accounting{.counts = false});
  average_->swap();
  share_updated_values();
}

Scattered Engine::weights() {
  std::set<const void*> held;
  for (const int64_t block : stages_->blocks_of_rank(mesh_.pipeline.rank())) {
    for (const at::Tensor& tensor : model_.blocks()[static_cast<size_t>(block)].uses())
      held.insert(tensor.unsafeGetTensorImpl());
  }
  std::vector<Piece> pieces;
  for (const auto& [name, buffer] : buffers_)
    pieces.emplace_back(Piece::whole(name, buffer)).may_be_infinite = !RunningStatistics::is_statistic(name, buffer);
  for (const nn::Parameter& parameter : model_.parameters()) {
    if (const ParameterStore::Entry* entry = parameters_.find(parameter.tensor)) {
      add_piece(pieces, parameter.name, *entry, parameters_.buckets()[entry->bucket], parameters_.values(),
                parameters_.shards_values());
    } else if (held.contains(parameter.tensor.unsafeGetTensorImpl())) {  // It is frozen.
      pieces.push_back({parameter.name, parameter.tensor.as_strided({parameter.tensor.numel()}, {1}),
                        parameter.whole_shape, parameter.slice, 0, parameter.is_channels_last(),
                        /*may_be_infinite=*/true});
    }
  }
  return {pieces, mesh_.world, *post_};
}

Scattered Engine::state() {
  NamedTensors by_element = optimizer_->state();
  NamedTensors wholes = optimizer_->whole_state();
  if (average_) {
    by_element.emplace_back(WeightAverage::kState, average_->values());
    std::ranges::copy(average_->buffers(), std::back_inserter(wholes));
  }
  std::vector<Piece> pieces;
  for (const auto& [name, tensor] : wholes) pieces.push_back(Piece::whole(name, tensor));
  for (const auto& [kind, buffer] : by_element) {
    for (const ParameterStore::Entry& entry : parameters_.entries())
      add_piece(pieces, entry.name + "." + kind, entry, parameters_.buckets()[entry.bucket], buffer, /*is_local=*/true);
  }
  return {pieces, mesh_.world, *post_};
}

void Engine::load_weights(const TensorFeed& feed) {
  weights().fill(feed);
  note_new_weights();
}

void Engine::resume(int64_t updates) {
  updates_ = updates;
  swap_with_average();
}

}  // namespace stoker
