#include "stoker/engine/block_shards.h"

#include "stoker/base/trace.h"

namespace stoker {
namespace {

/// Its contents are lost, and the views of it stay.
void resize_storage(const at::Tensor& tensor, size_t bytes) {
  const c10::Storage& storage = tensor.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
  storage.set_nbytes(bytes);
}

}  // namespace

BlockShards::BlockShards(const Model& model, const ParameterStore& parameters, Wire wire)
    : parameters_(parameters), wire_(wire), buckets_(model.blocks().size()) {
  if (!parameters.shards_values()) return;
  for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] = parameters.buckets_of(model.blocks()[i].uses());
  for (const ParameterStore::Bucket& bucket : parameters.buckets()) {
    Loan& loan = loans_.emplace_back(parameters.values().new_empty({bucket.range.size()}));
    resize_storage(loan.whole, 0);
    for (const ParameterStore::Entry& entry : bucket.entries) loan.placeholders.push_back(entry.tensor.variable_data());
  }
}

void BlockShards::with_weights(Visit visit, const std::function<void()>& work) {
  if (!std::exchange(requested_, visit.next)) request(visit.block);
  if (visit.next) request(*visit.next);
  for (const size_t index : buckets_of(visit.block)) {
    const trace::Span span("gather weights");
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    loans_[index].gathering->wait();
    for (const ParameterStore::Entry& entry : bucket.entries)
      entry.tensor.set_data(entry.view(loans_[index].whole, bucket.range.begin));
  }
  work();
  release(visit.block);
}

void BlockShards::with_gradients(Visit visit, const std::function<void()>& work) {
  std::vector<Reduction> own;
  with_weights(visit, [&] {
    for (const size_t index : buckets_of(visit.block)) {
      const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
      own.push_back({&bucket, parameters_.values().new_zeros({bucket.range.size()})});
      for (const ParameterStore::Entry& entry : bucket.entries)
        entry.tensor.mutable_grad() = entry.view(own.back().gradients, bucket.range.begin);
    }
    work();
  });
  finish();
  for (Reduction& reduction : own) {
    for (const ParameterStore::Entry& entry : reduction.bucket->entries) entry.tensor.mutable_grad().reset();
    reduction.work = parameters_.mesh().data.reduce_scatter(reduction.gradients, wire_);
  }
  reductions_ = std::move(own);
}

void BlockShards::finish() {
  for (const auto& [bucket, gradients, work] : std::exchange(reductions_, {})) {
    work->wait();
    parameters_.owned_gradients(*bucket).add_(bucket->owned_part(gradients));
  }
}

Tensors BlockShards::outlasting(int64_t block, Tensors outputs) const {
  for (const size_t index : buckets_of(block)) {
    for (at::Tensor& output : outputs) {
      if (output.defined() && output.is_alias_of(loans_[index].whole)) output = output.clone();
    }
  }
  return outputs;
}

void BlockShards::request(int64_t block) {
  for (const size_t index : buckets_of(block)) {
    Loan& loan = loans_[index];
    if (loan.borrowers++ > 0) continue;
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    resize_storage(loan.whole, loan.whole.nbytes());
    bucket.owned_part(loan.whole).copy_(parameters_.owned_values(bucket));
    loan.gathering = parameters_.mesh().data.all_gather(loan.whole);
  }
}

void BlockShards::release(int64_t block) {
  for (const size_t index : buckets_of(block)) {
    Loan& loan = loans_[index];
    if (--loan.borrowers > 0) continue;
    for (size_t i = 0; const ParameterStore::Entry& entry : parameters_.buckets()[index].entries)
      entry.tensor.set_data(loan.placeholders[i++]);
    loan.gathering.reset();
    resize_storage(loan.whole, 0);
  }
}

}  // namespace stoker
