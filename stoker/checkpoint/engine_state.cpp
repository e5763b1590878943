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
                    entry.whole_shape, entry.slice, held.begin - elements.begin, entry.is_channels_last(),
                    /*may_be_infinite=*/false, entry.is_transposed});
}

std::string scales_name(const nn::Parameter& parameter) { return parameter.name + "_scales"; }

void add_frozen_shards(std::vector<Shard>& shards, const nn::Parameter& parameter, const ParameterStore& store) {
  const int64_t size = parameter.tensor.numel();
  const at::Tensor shard = store.frozen_shard(parameter.tensor);
  const int64_t first = shard.defined() ? std::min(size, store.mesh().replicas.rank() * shard.numel()) : 0;
  const at::Tensor values =
      shard.defined() ? shard.slice(0, 0, size - first) : parameter.tensor.as_strided({size}, {1});
  if (values.numel() > 0 || size == 0) {
    shards.push_back({parameter.name, values, parameter.whole_shape, parameter.slice, first,
                      parameter.is_channels_last(),
                      /*may_be_infinite=*/true, parameter.is_transposed});
  }
  if (const at::Tensor scales = parameter.weight.scales(); scales.defined()) {
    shards.push_back({scales_name(parameter),
                      scales,
                      {parameter.whole_shape.front()},
                      parameter.slice.dimension == 0 ? parameter.slice : nn::Slice()});
  }
}

}  // namespace

std::vector<Shard> EngineState::weight_shards(bool with_base) const {
  const ModelState& state = engine_.model_state();
  const ParameterStore& store = state.parameters();
  if (with_base) state.unpack_base();
  std::set<const void*> frozen;
  for (const nn::Parameter& parameter : store.frozen()) frozen.insert(parameter.tensor.unsafeGetTensorImpl());

  std::vector<Shard> shards;
  for (const auto& [name, buffer] : state.buffers())
    shards.emplace_back(Shard::whole(name, buffer)).may_be_infinite = !state.statistics().contains(buffer);
  // A tied parameter is saved under each of its names.
  for (const nn::Parameter& parameter : state.model().parameters()) {
    if (const ParameterStore::Entry* entry = store.find(parameter.tensor)) {
      add_shard(shards, parameter.name, *entry, store.buckets()[entry->bucket], store.values(),
                store.has_only_owned_values());
    } else if (frozen.contains(parameter.tensor.unsafeGetTensorImpl()) && (with_base || !parameter.is_base)) {
      add_frozen_shards(shards, parameter, store);
    }
  }
  return shards;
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
  LazyStateDict stored = state;
  for (const nn::Parameter& parameter : engine_.model_state().model().parameters()) {
    if (parameter.weight.storage() != nn::StorageFormat::kInt8 || !state.contains(parameter.name)) continue;
    // Whole rows are quantised, so that the values do not depend on the layout.
    const auto quantize = [parameter, load = state.at(parameter.name)] {
      return kernels::QuantizedMatrix::of(parameter.oriented(load()));
    };
    stored[parameter.name] = [=] { return parameter.oriented(quantize().integers); };
    stored[scales_name(parameter)] = [=] { return quantize().scales; };
  }
  ShardedStateDict(weight_shards(/*with_base=*/true), engine_.group(), p2p_).load(stored);
  engine_.note_new_weights();
}

}  // namespace stoker
