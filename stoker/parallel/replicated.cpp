#include "stoker/parallel/replicated.h"

#include <algorithm>

#include "stoker/comm/traffic.h"

namespace stoker {

DataParallel::Traffic Replicated::traffic(int64_t /*stages*/) const {
  Traffic sent;
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    const traffic::Cost cost =
        traffic::of_all_reduce(bytes_of(bucket, parameters_), parameters_.mesh().replicas.size());
    sent.per_step += on_wire(cost, wire_, parameters_);
  }
  return sent;
}

/// Buckets are sent from the last to the first, so those after the one that the block is filling are in flight.
int64_t Replicated::backward_buffer_bytes(int64_t block, Range /*stage*/, bool is_last_of_step) const {
  const std::vector<size_t> filling = parameters_.buckets_of(blocks_.at(static_cast<size_t>(block)).own);
  return is_last_of_step && !filling.empty() ? bytes_in_flight(filling.front() + 1) : 0;
}

int64_t Replicated::final_buffer_bytes() const {
  int64_t most = 0;
  for (size_t latest = 0; latest < parameters_.buckets().size(); ++latest)
    most = std::max(most, bytes_in_flight(latest));
  return most;
}

int64_t Replicated::bytes_in_flight(size_t latest) const {
  constexpr size_t kBucketsAtOnce = 3;
  const int64_t ranks = parameters_.mesh().replicas.size();
  int64_t bytes = 0;
  for (size_t bucket = latest; bucket < std::min(latest + kBucketsAtOnce, parameters_.buckets().size()); ++bucket)
    bytes += bytes_of(parameters_.buckets()[bucket], parameters_);
  // The other ranks' parts arrive in scratch memory. Sharded gradients also need a whole bucket to be collected in.
  return bytes * (ranks - 1) / ranks + (parameters_.shards_gradients() ? bytes : 0);
}

}  // namespace stoker
