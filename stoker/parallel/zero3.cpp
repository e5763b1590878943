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

Zero3::Zero3(const ParameterStore& parameters, const std::vector<BlockParameters>& blocks, WireDtype wire,
             BucketHook on_reduced)
    : parameters_(parameters), wire_(wire), on_reduced_(std::move(on_reduced)) {
  for (const ParameterStore::Bucket& bucket : parameters.buckets()) {
    Unit& unit = add_unit(parameters.owned_values(bucket));
    for (const ParameterStore::Entry& entry : bucket.entries)
      unit.members.push_back(
          {entry.tensor, entry.view(unit.weights, bucket.range.begin), entry.tensor.variable_data()});
    resize_storage(unit.weights, 0);
  }
  std::map<const void*, size_t> frozen_units;
  for (const nn::Parameter& parameter : parameters.frozen()) {
    const at::Tensor& tensor = parameter.tensor;
    const at::Tensor shard = parameters.frozen_shard(tensor);
    if (!shard.defined()) continue;
    frozen_units[tensor.unsafeGetTensorImpl()] = units_.size();
    Unit& unit = add_unit(shard);
    unit.members.push_back(
        {tensor, unit.weights.narrow(0, 0, tensor.numel()).view(tensor.sizes()), tensor.variable_data()});
    resize_storage(unit.weights, 0);
  }
  for (const BlockParameters& block : blocks) {
    std::vector<size_t>& units =
        units_of_blocks_.emplace_back(buckets_.emplace_back(parameters.buckets_of(block.all())));
    for (const at::Tensor& tensor : block.all()) {
      if (const auto found = frozen_units.find(tensor.unsafeGetTensorImpl()); found != frozen_units.end())
        units.push_back(found->second);
    }
  }
}

Zero3::Unit& Zero3::add_unit(const at::Tensor& shard) {
  const int64_t size = shard.numel() * parameters_.mesh().replicas.size();
  return units_.emplace_back(shard, parameters_.gradients().new_empty({size}, shard.scalar_type()));
}

Tensors Zero3::run_forward(NextBlock upcoming, const std::function<Tensors()>& forward) {
  unshard(upcoming);
  Tensors outputs = forward();
  // An output that is a view of a weight has to outlive that weight.
  for (const size_t index : units_of(upcoming.block)) {
    for (at::Tensor& output : outputs) {
      if (output.defined() && output.is_alias_of(units_[index].weights)) output = output.clone();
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
    own.push_back({&bucket, parameters_.gradients().new_zeros({bucket.range.size()})});
    for (const ParameterStore::Entry& entry : bucket.entries)
      entry.tensor.mutable_grad() = entry.view(own.back().gradients, bucket.range.begin);
  }
  backward();
  reshard(upcoming.block);

  finish_backward();  // The previous block's reduction has overlapped this block's pass.
  for (Reduction& reduction : own) {
    for (const ParameterStore::Entry& entry : reduction.bucket->entries) entry.tensor.mutable_grad().reset();
    reduction.work = parameters_.mesh().replicas.reduce_scatter(reduction.gradients, wire_);
  }
  reductions_ = std::move(own);
}

void Zero3::finish_backward() {
  for (const auto& [bucket, gradients, work] : std::exchange(reductions_, {})) {
    work->wait();
    parameters_.owned_gradients(*bucket).add_(bucket->owned_part(gradients));
    if (on_reduced_ && is_last_pass_) on_reduced_(bucket->entries.front().bucket);
  }
}

void Zero3::start_unshard(int64_t block) {
  const Group& ranks = parameters_.mesh().replicas;
  for (const size_t index : units_of(block)) {
    Unit& unit = units_[index];
    if (unit.users++ > 0) continue;
    resize_storage(unit.weights, unit.weights.nbytes());
    unit.weights.view({ranks.size(), -1})[ranks.rank()].copy_(unit.shard, /*non_blocking=*/true);
    unit.all_gather = ranks.all_gather(unit.weights);
  }
}

void Zero3::unshard(NextBlock upcoming) {
  if (!std::exchange(prefetched_, upcoming.prefetch)) start_unshard(upcoming.block);
  if (upcoming.prefetch) start_unshard(*upcoming.prefetch);
  for (const size_t index : units_of(upcoming.block)) {
    const trace::Span span("gather weights");
    units_[index].all_gather->wait();
    for (const Unit::Member& member : units_[index].members) member.parameter.set_data(member.unsharded);
  }
}

void Zero3::reshard(int64_t block) {
  for (const size_t index : units_of(block)) {
    Unit& unit = units_[index];
    if (--unit.users > 0) continue;
    for (const Unit::Member& member : unit.members) member.parameter.set_data(member.placeholder);
    unit.all_gather.reset();
    resize_storage(unit.weights, 0);
  }
}

int64_t Zero3::unsharded_bytes(int64_t block, Range stage) const {
  if (!stage.contains(block)) return 0;
  size_t bytes = 0;
  for (const size_t index : units_of(block)) bytes += units_[index].weights.nbytes();
  return static_cast<int64_t>(bytes);
}

int64_t Zero3::gradient_bytes(int64_t block, Range stage) const {
  if (!stage.contains(block)) return 0;
  int64_t bytes = 0;
  for (const size_t index : buckets_of(block)) bytes += bytes_of(parameters_.buckets()[index], parameters_);
  return bytes;
}

DataParallel::Traffic Zero3::traffic(int64_t /*stages*/) const {
  Traffic sent;
  const Range all{0, std::ssize(buckets_)};
  const int64_t ranks = parameters_.mesh().replicas.size();
  for (const int64_t block : all.numbers()) {
    sent.per_micro_batch += 2 * traffic::of_parts(unsharded_bytes(block, all), ranks) +
                            on_wire(traffic::of_parts(gradient_bytes(block, all), ranks), wire_, parameters_);
  }
  return sent;
}

int64_t Zero3::forward_buffer_bytes(int64_t block, Range stage) const {
  return unsharded_bytes(block, stage) + unsharded_bytes(block + 1, stage);
}

/// The buffers are the prefetched weights, this block's weights and gradients, and the gradients that are being
/// reduced.
int64_t Zero3::backward_buffer_bytes(int64_t block, Range stage, bool /*is_last_of_step*/) const {
  const int64_t reducing = gradient_bytes(block + 1, stage);
  return unsharded_bytes(block - 1, stage) + unsharded_bytes(block, stage) + gradient_bytes(block, stage) + reducing +
         traffic::of_parts(reducing, parameters_.mesh().replicas.size()).bytes;
}

}  // namespace stoker
