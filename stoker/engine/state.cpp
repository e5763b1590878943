#include "stoker/engine/state.h"

#include <algorithm>

namespace stoker {
namespace {

/// Calls `body(kind of state, bucket, this rank's piece, a whole bucket of zeros, that piece's place in it)`.
template <class Body>
void for_each_piece(const Optimizer& optimizer, const Body& body) {
  for (const ParameterStore::Bucket& bucket : optimizer.parameters().buckets()) {
    for (const auto& [kind, buffer] : optimizer.state()) {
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

NamedTensors gather_optimizer_state(const Optimizer& optimizer, const Group& group) {
  NamedTensors state;
  const bool is_sharded = optimizer.parameters().shards_updates();
  if (!is_sharded && !group.is_leader()) return state;
  for_each_piece(optimizer, [&](const std::string& kind, const ParameterStore::Bucket& bucket, const at::Tensor& own,
                                const at::Tensor& whole, const at::Tensor& place) {
    place.copy_(own);
    if (is_sharded) group.all_gather(whole)->wait();
    if (!group.is_leader()) return;
    const at::Tensor on_host = whole.cpu();
    for (const auto& entry : bucket.entries)
      state.emplace_back(entry.name + "." + kind, entry.view(on_host, bucket.range.begin));
  });
  std::ranges::sort(state, {}, &NamedTensors::value_type::first);  // So that the buckets leave no trace in the file.
  return state;
}

void scatter_optimizer_state(const Optimizer& optimizer, const Group& group,
                             const std::function<void(const std::string&, const at::Tensor&)>& fill) {
  for_each_piece(optimizer, [&](const std::string& kind, const ParameterStore::Bucket& bucket, const at::Tensor& own,
                                const at::Tensor& whole, const at::Tensor& place) {
    if (group.is_leader()) {
      for (const auto& entry : bucket.entries) fill(entry.name + "." + kind, entry.view(whole, bucket.range.begin));
    }
    group.broadcast(whole)->wait();
    own.copy_(place);
  });
}

}  // namespace stoker
