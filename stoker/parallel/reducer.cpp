#include "stoker/parallel/reducer.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include <algorithm>

namespace stoker {

Reducer::Reducer(const ParameterStore& parameters, const ParallelOptions& options, BucketHook on_reduced)
    : parameters_(parameters),
      group_(parameters.mesh().replicas.duplicate()),
      overlaps_(options.overlap),
      wire_(options.wire),
      on_reduced_(std::move(on_reduced)),
      transfers_(group_.size() > 1 || on_reduced_ ? parameters.buckets().size() : 0) {
  group_.connect(parameters.device());
  for (size_t bucket = 0; bucket < transfers_.size(); ++bucket) {
    for (const ParameterStore::Entry& entry : parameters.buckets()[bucket].entries) {
      // A tensor's own hooks run before its gradient is accumulated; the accumulator's run after.
      const auto accumulator = torch::autograd::impl::grad_accumulator(entry.tensor);
      accumulator->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
          [this, bucket, &entry](const Tensors& outputs, const Tensors& /*inputs*/) {
            on_gradient(bucket, entry);
            return outputs;
          }));
      accumulators_.emplace_back(accumulator);
    }
  }
}

void Reducer::begin(bool is_last_pass) {
  is_last_pass_ = is_last_pass;
  // Earlier backward passes only accumulate, unless gradients are sharded and there is no full buffer to add to.
  is_active_ = is_last_pass || parameters_.shards_gradients();
  unstarted_ = is_active_ ? transfers_.size() : 0;
  for (size_t bucket = 0; bucket < unstarted_; ++bucket)
    transfers_[bucket].missing = parameters_.buckets()[bucket].entries.size();
}

void Reducer::on_gradient(size_t bucket, const ParameterStore::Entry& entry) {
  if (!is_active_) {
    if (parameters_.shards_gradients())
      entry.tensor.mutable_grad().reset();  // This gradient is from a trial run for `micro_batch_size: auto`.
    return;
  }
  if (parameters_.shards_gradients() && entry.tensor.grad().defined()) {
    entry.view(gradients(bucket), parameters_.buckets()[bucket].range.begin)
        .copy_(std::exchange(entry.tensor.mutable_grad(), {}));
  }
  --transfers_[bucket].missing;
  if (!overlaps_) return;
  while (unstarted_ > 0 && transfers_[unstarted_ - 1].missing == 0) start_next();
  // Poll, because nothing else makes MPI progress during the backward pass. Never block here: another rank may be
  // waiting for this one in the collective of a sync_batch norm.
  for (size_t started = transfers_.size(); started-- > unstarted_;) {
    if (transfers_[started].work && transfers_[started].work->poll()) complete(started);
  }
}

void Reducer::finish() {
  while (unstarted_ > 0) start_next();
  for (size_t bucket = transfers_.size(); bucket-- > 0;) {
    if (transfers_[bucket].work) complete(bucket);
  }
  is_active_ = false;
}

const at::Tensor& Reducer::gradients(size_t bucket) {
  at::Tensor& tensor = transfers_[bucket].gradients;
  if (!tensor.defined()) {
    const Range range = parameters_.buckets()[bucket].range;
    tensor = parameters_.shards_gradients() ? parameters_.gradients().new_zeros({range.size()})
                                            : slice(parameters_.gradients(), range);
  }
  return tensor;
}

void Reducer::start_next() {
  const at::Tensor& tensor = gradients(--unstarted_);
  transfers_[unstarted_].work =
      parameters_.shards_updates() ? group_.reduce_scatter(tensor, wire_) : group_.all_reduce(tensor, wire_);
  note_memory();
}

void Reducer::complete(size_t bucket) {
  Transfer& transfer = transfers_[bucket];
  transfer.work->wait();
  if (parameters_.shards_gradients()) {
    const ParameterStore::Bucket& place = parameters_.buckets()[bucket];
    parameters_.owned_gradients(place).add_(place.owned_part(transfer.gradients));
  }
  transfer = {};
  if (on_reduced_ && is_last_pass_) on_reduced_(bucket);
}

void Reducer::note_memory() {
  int64_t bytes = 0;
  for (const Transfer& transfer : transfers_) {
    if (transfer.work) bytes += transfer.work->scratch_bytes();
    if (parameters_.shards_gradients() && transfer.gradients.defined())
      bytes += static_cast<int64_t>(transfer.gradients.nbytes());
  }
  peak_bytes_ = std::max(peak_bytes_, bytes);
}

}  // namespace stoker
