#include "stoker/checkpoint/engine_state.h"

#include <algorithm>
#include <set>

#include "stoker/engine/model_state.h"

namespace stoker {
namespace {

/// Adds this rank's shard of a parameter that is stored in a flat buffer. The buffer is indexed by `Bucket::local` if
/// `is_local` is set, and by `Bucket::range` otherwise.
void add_shard(std::vector<Shard>& shards, const std::string& name, const ParameterStore::Entry& entry,
               const ParameterStore::Bucket& bucket, const at::Tensor& buffer, bool is_local) {
  const Range elements = Range{0, entry.tensor.numel()}.shifted(entry.range.begin);
  const Range held = is_local ? elements.overlap(bucket.owned) : elements;
  if (held.empty()) return;
  shards.push_back({name, slice(buffer, held.shifted(is_local ? bucket.local.begin - bucket.owned.begin : 0)),
                    entry.whole_shape, entry.slice, held.begin - elements.begin, entry.is_channels_last()});
}

}  // namespace

ShardedStateDict EngineState::weights() {
  const ModelState& state = engine_.model_state();
  const ParameterStore& store = state.parameters();
  std::set<const void*> frozen;
  for (const nn::Parameter& parameter : store.frozen()) frozen.insert(parameter.tensor.unsafeGetTensorImpl());

  std::vector<Shard> shards;
  for (const auto& [name, buffer] : state.buffers())
    shards.emplace_back(Shard::whole(name, buffer)).may_be_infinite = !state.statistics().contains(buffer);
  // A tied parameter is saved under each of its names.
  for (const nn::Parameter& parameter : state.model().parameters()) {
    if (const ParameterStore::Entry* entry = store.find(parameter.tensor)) {
      add_shard(shards, parameter.name, *entry, store.buckets()[entry->bucket], store.values(), store.shards_values());
    } else if (frozen.contains(parameter.tensor.unsafeGetTensorImpl())) {
      shards.push_back({parameter.name, parameter.tensor.as_strided({parameter.tensor.numel()}, {1}),
                        parameter.whole_shape, parameter.slice, 0, parameter.is_channels_last(),
                        /*may_be_infinite=*/true});
    }
  }
  return {shards, engine_.group(), p2p_};
}

ShardedStateDict EngineState::optimizer() {
  NamedTensors by_element = engine_.optimizer().state();
  NamedTensors wholes = engine_.optimizer().whole_state();
  if (const std::optional<WeightAverage>& average = engine_.model_state().average()) {
    by_element.emplace_back(WeightAverage::kState, average->values());
    std::ranges::copy(average->buffers(), std::back_inserter(wholes));
  }
  std::vector<Shard> shards;
  for (const auto& [name, tensor] : wholes) shards.push_back(Shard::whole(name, tensor));
  const ParameterStore& store = engine_.parameters();
  for (const auto& [kind, buffer] : by_element) {
    for (const ParameterStore::Entry& entry : store.entries())
      add_shard(shards, entry.name + "." + kind, entry, store.buckets()[entry.bucket], buffer, /*is_local=*/true);
  }
  return {shards, engine_.group(), p2p_};
}

void EngineState::load_weights(const LazyStateDict& state) {
  weights().load(state);
  engine_.note_new_weights();
}

}  // namespace stoker
