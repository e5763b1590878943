#include "stoker/parallel/zero12.h"

#include <algorithm>

#include "stoker/comm/traffic.h"

namespace stoker {

void Zero12::sync_weights() {
  std::vector<std::unique_ptr<Work>> gathers;
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    gathers.push_back(parameters_.mesh().replicas.all_gather(slice(parameters_.values(), bucket.range)));
  for (const auto& gather : gathers) gather->wait();
}

DataParallel::Traffic Zero12::traffic(int64_t stages) const {
  Traffic sent;
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    const traffic::Cost weights = traffic::of_parts(bytes_of(bucket, parameters_), parameters_.mesh().replicas.size());
    const traffic::Cost gradients = on_wire(weights, wire_, parameters_);
    sent.per_step += weights;
    if (parameters_.shards_gradients()) {
      sent.per_micro_batch += stages * gradients;
    } else {
      sent.per_step += gradients;
    }
  }
  return sent;
}

int64_t Zero12::backward_buffer_bytes(int64_t block, Range stage, bool is_last_of_step) const {
  if (!parameters_.shards_gradients()) return Replicated::backward_buffer_bytes(block, stage, is_last_of_step);
  const auto gradient_bytes = [](const at::Tensor& parameter) {
    return parameter.requires_grad() ? static_cast<int64_t>(parameter.nbytes()) : 0;
  };
  // The gradient of a weight that a later block borrows has no bucket to wait in until its own block has run.
  int64_t bytes = 0;
  for (const BlockParameters& later : std::span(blocks_).subspan(static_cast<size_t>(block) + 1)) {
    for (const at::Tensor& parameter : later.borrowed) bytes += gradient_bytes(parameter);
  }
  const Tensors& own = blocks_.at(static_cast<size_t>(block)).own;
  const std::vector<size_t> filling = parameters_.buckets_of(own);
  if (filling.empty()) return bytes;
  // A bucket takes memory as soon as it starts to fill, and a gradient takes its own until it has been copied there.
  int64_t largest = 0;
  for (const at::Tensor& parameter : own) largest = std::max(largest, gradient_bytes(parameter));
  return bytes + bytes_in_flight(filling.front() + 1) + bytes_of(parameters_.buckets()[filling.front()], parameters_) +
         largest;
}

}  // namespace stoker
