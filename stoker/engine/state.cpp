#include "stoker/engine/state.h"

#include <algorithm>

namespace stoker {
namespace {

/// Calls `body(kind of state, bucket, this rank's piece, a whole bucket of zeros, that piece's place in it)`.
template <class Body>
void for_each_piece(const TrainingState& state, const ParameterStore& parameters, const Body& body) {
  for (const ParameterStore::Bucket& bucket : parameters.buckets()) {
    for (const auto& [kind, buffer] : state.by_element) {
      const at::Tensor whole = buffer.new_zeros({bucket.range.size()});
      body(kind, bucket, slice(buffer, bucket.local), whole, slice(whole, bucket.owned.shifted(-bucket.range.begin)));
    }
  }
}

}  // namespace

void broadcast_model(const Model& model, const Group& group) {
  if (group.size() == 1) return;
  for (const auto& [name, tensor] : model.state()) {
    const at::Tensor dense = tensor.detach().contiguous();
    group.broadcast(dense.view(-1))->wait();
    tensor.detach().copy_(dense);
  }
}

void share_updated_values(const ParameterStore& parameters, const Group& group) {
  std::vector<std::unique_ptr<Work>> gathers;
  for (const ParameterStore::Bucket& bucket : parameters.buckets())
    gathers.push_back(group.all_gather(slice(parameters.values(), bucket.range)));
  for (const auto& gather : gathers) gather->wait();
}

NamedTensors gather_state(const TrainingState& state, const ParameterStore& parameters, const Group& group) {
  NamedTensors gathered;
  const bool is_sharded = parameters.shards_updates();
  if (!is_sharded && !group.is_leader()) return gathered;
  for_each_piece(state, parameters,
                 [&](const std::string& kind, const ParameterStore::Bucket& bucket, const at::Tensor& own,
                     const at::Tensor& whole, const at::Tensor& place) {
                   place.copy_(own);
                   if (is_sharded) group.all_gather(whole)->wait();
                   if (!group.is_leader()) return;
                   const at::Tensor on_host = whole.cpu();
                   for (const auto& entry : bucket.entries)
                     gathered.emplace_back(entry.name + "." + kind, entry.view(on_host, bucket.range.begin));
                 });
  if (!group.is_leader()) return gathered;
  for (const auto& [name, tensor] : state.whole) gathered.emplace_back(name, tensor.to(at::kCPU, false, /*copy=*/true));
  std::ranges::sort(gathered, {}, &NamedTensors::value_type::first);  // So that the buckets leave no trace in the file.
  return gathered;
}

void scatter_state(const TrainingState& state, const ParameterStore& parameters, const Group& group,
                   const StateReader& read) {
  for (const auto& [name, tensor] : state.whole) {
    if (group.is_leader()) read(name, tensor);
    group.broadcast(tensor.view(-1))->wait();
  }
  for_each_piece(state, parameters,
                 [&](const std::string& kind, const ParameterStore::Bucket& bucket, const at::Tensor& own,
                     const at::Tensor& whole, const at::Tensor& place) {
                   if (group.is_leader()) {
                     for (const auto& entry : bucket.entries)
                       read(entry.name + "." + kind, entry.view(whole, bucket.range.begin));
                   }
                   group.broadcast(whole)->wait();
                   own.copy_(place);
                 });
}

}  // namespace stoker
