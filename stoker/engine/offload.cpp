#include "stoker/engine/offload.h"

#include <c10/core/StreamGuard.h>

#include "stoker/runtime/device.h"

namespace stoker {
namespace {

/// Blocks until a stream has done the work that is queued on it.
void wait_for(const c10::Stream& stream) {
  c10::Event done(stream.device_type());
  done.record(stream);
  done.synchronize();
}

}  // namespace

Offload::Offload(const ParameterStore& parameters, std::optional<at::ScalarType> half) : parameters_(parameters) {
  if (!parameters.device().is_meta()) stream_ = pool_stream(parameters.device());
  if (parameters.shards_values()) return;

  // Each of the two buffers keeps the store's order, so the weights that one product reads are still adjacent.
  const auto is_half = [&](const ParameterStore::Entry& entry) { return half && entry.purpose.is_only_multiplied; };
  int64_t half_size = 0;
  int64_t full_size = 0;
  for (const ParameterStore::Entry& entry : parameters.entries())
    (is_half(entry) ? half_size : full_size) += entry.range.size();
  const at::Tensor full_buffer = parameters.gradients().new_empty({full_size});
  const at::Tensor half_buffer = full_buffer.new_empty({half_size}, half.value_or(at::kHalf));
  device_bytes_ = static_cast<int64_t>(full_buffer.nbytes() + half_buffer.nbytes());

  half_size = full_size = 0;
  for (const ParameterStore::Entry& entry : parameters.entries()) {
    int64_t& used = is_half(entry) ? half_size : full_size;
    const at::Tensor& copy =
        copies_.emplace_back(entry.view(is_half(entry) ? half_buffer : full_buffer, entry.range.begin - used));
    used += entry.range.size();
    if (is_half(entry)) {
      entry.weight.set_half_copy(copy);
    } else {
      entry.tensor.set_data(copy);
    }
  }
}

void Offload::start_download(size_t bucket) {
  // The gradient of a weight that several stages share is complete only after the passes.
  if (parameters_.buckets()[bucket].holders().size() == 1) download(bucket);
}

void Offload::finish_downloads() {
  for (size_t bucket = 0; bucket < is_downloading_.size(); ++bucket) {
    if (!is_downloading_[bucket]) download(bucket);
  }
  if (stream_) wait_for(*stream_);
}

void Offload::download(size_t bucket) {
  if (!stream_) return;
  wait_for_current_stream(*stream_);
  const c10::StreamGuard on_stream(*stream_);
  const ParameterStore::Bucket& place = parameters_.buckets()[bucket];
  parameters_.optimizer_gradients(place).copy_(parameters_.owned_gradients(place), /*non_blocking=*/true);
  is_downloading_.at(bucket) = true;
}

void Offload::upload_weights() const {
  if (parameters_.shards_values()) return;
  auto copy = copies_.begin();
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    const at::Tensor whole = parameters_.gradients().new_empty({bucket.range.size()});
    bucket.owned_part(whole).copy_(parameters_.owned_values(bucket), /*non_blocking=*/true);
    if (parameters_.shards_updates()) parameters_.mesh().replicas.all_gather(whole)->wait();
    for (const ParameterStore::Entry& entry : bucket.entries) (copy++)->copy_(entry.view(whole, bucket.range.begin));
  }
}

void Offload::wait_for_uploads() const { wait_for(current_stream(parameters_.device())); }

}  // namespace stoker
