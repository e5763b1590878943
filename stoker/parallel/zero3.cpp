#include "stoker/parallel/zero3.h"

#include "stoker/base/trace.h"
#include "stoker/comm/traffic.h"

namespace stoker {
namespace {

/// Gives a tensor's storage a new size. Its contents are lost, but views of it stay valid.
void resize_storage(const at::Tensor& tensor, size_t bytes) {
  const c10::Storage& storage = tensor.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
  storage.set_nbytes(bytes);
}

}  // namespace

Zero3::Zero3(const ParameterStore& parameters, const std::vector<BlockParameters>& blocks, WireDtype wire)
    : parameters_(parameters), wire_(wire) {
  for (const BlockParameters& block : blocks) buckets_.push_back(parameters.buckets_of(block.all()));
  for (const ParameterStore::Bucket& bucket : parameters.buckets()) {
    Unsharded& whole = unsharded_.emplace_back(parameters.values().new_empty({bucket.range.size()}));
    resize_storage(whole.weights, 0);
    for (const ParameterStore::Entry& entry : bucket.entries)
      whole.placeholders.push_back(entry.tensor.variable_data());
  }
}

Tensors Zero3::run_forward(NextBlock upcoming, const std::function<Tensors()>& forward) {
  unshard(upcoming);
  Tensors outputs = forward();
  // An output that is a view of a weight has to outlive that weight.
  for (const size_t index : buckets_of(upcoming.block)) {
    for (at::Tensor& output : outputs) {
      if (output.defined() && output.is_alias_of(unsharded_[index].weights)) output = output.clone();
    }
  }
  reshard(upcoming.block);
  return outputs;
}

void Zero3::run_backward(NextBlock upcoming, const std::function<void()>& backward) {
  unshard(upcoming);
  std::vector<Reduction> own;
  for (const size_t index : buckets_of(upcoming.block)) {
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    own.push_back({&bucket, parameters_.values().new_zeros({bucket.range.size()})});
    for (const ParameterStore::Entry& entry : bucket.entries)
      entry.tensor.mutable_grad() = entry.view(own.back().gradients, bucket.range.begin);
  }
  backward();
  reshard(upcoming.block);

  finish_backward();  // The previous block's reduction has overlapped this block's pass.
  for (Reduction& reduction : own) {
    for (const ParameterStore::Entry& entry : reduction.bucket->entries) entry.tensor.mutable_grad().reset();
    reduction.work = parameters_.mesh().data.reduce_scatter(reduction.gradients, wire_);
  }
  reductions_ = std::move(own);
}

void Zero3::finish_backward() {
  for (const auto& [bucket, gradients, work] : std::exchange(reductions_, {})) {
    work->wait();
    parameters_.owned_gradients(*bucket).add_(bucket->owned_part(gradients));
  }
}

void Zero3::start_unshard(int64_t block) {
  for (const size_t index : buckets_of(block)) {
    Unsharded& whole = unsharded_[index];
    if (whole.users++ > 0) continue;
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    resize_storage(whole.weights, whole.weights.nbytes());
    bucket.owned_part(whole.weights).copy_(parameters_.owned_values(bucket));
    whole.all_gather = parameters_.mesh().data.all_gather(whole.weights);
  }
}

void Zero3::unshard(NextBlock upcoming) {
  if (!std::exchange(prefetched_, upcoming.prefetch)) start_unshard(upcoming.block);
  if (upcoming.prefetch) start_unshard(*upcoming.prefetch);
  for (const size_t index : buckets_of(upcoming.block)) {
    const trace::Span span("gather weights");
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    unsharded_[index].all_gather->wait();
    for (const ParameterStore::Entry& entry : bucket.entries)
      entry.tensor.set_data(entry.view(unsharded_[index].weights, bucket.range.begin));
  }
}

void Zero3::reshard(int64_t block) {
  for (const size_t index : buckets_of(block)) {
    Unsharded& whole = unsharded_[index];
    if (--whole.users > 0) continue;
    for (size_t i = 0; const ParameterStore::Entry& entry : parameters_.buckets()[index].entries)
      entry.tensor.set_data(whole.placeholders[i++]);
    whole.all_gather.reset();
    resize_storage(whole.weights, 0);
  }
}

int64_t Zero3::unsharded_bytes(int64_t block, Range stage) const {
  if (!stage.contains(block)) return 0;
  int64_t bytes = 0;
  for (const size_t index : buckets_of(block)) bytes += bytes_of(parameters_.buckets()[index], parameters_);
  return bytes;
}

DataParallel::Traffic Zero3::traffic(int64_t /*stages*/) const {
  Traffic sent;
  const Range all{0, std::ssize(buckets_)};
  for (const int64_t block : all.numbers()) {
    const int64_t weights = traffic::of_parts(unsharded_bytes(block, all), parameters_.mesh().data.size());
    sent.per_micro_batch += 2 * weights + gradient_bytes_sent(weights, wire_, parameters_);
  }
  return sent;
}

int64_t Zero3::forward_buffer_bytes(int64_t block, Range stage) const {
  return unsharded_bytes(block, stage) + unsharded_bytes(block + 1, stage);
}

/// The buffers are the prefetched weights, this block's weights and gradients, and the gradients that are being
/// reduced.
int64_t Zero3::backward_buffer_bytes(int64_t block, Range stage, bool /*is_last_of_step*/) const {
  const int64_t reducing = unsharded_bytes(block + 1, stage);
  return unsharded_bytes(block - 1, stage) + 2 * unsharded_bytes(block, stage) + reducing +
         traffic::of_parts(reducing, parameters_.mesh().data.size());
}

}  // namespace stoker
