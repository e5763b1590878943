#include "stoker/optim/parameter_store.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <set>

#include "stoker/base/error.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

int64_t round_up(int64_t size, int64_t multiple) { return ceil_div(size, multiple) * multiple; }

/// Makes `place` the parameter's storage, and fills it with the initial or loaded values.
void materialize(const nn::Parameter& parameter, const at::Tensor& place, uint64_t seed) {
  if (parameter.is_base && kernels::is_placeholder(parameter.tensor)) {
    place.zero_();  // Its values are about to be loaded.
  } else if (parameter.initializer && !parameter.is_loaded) {
    parameter.initializer->fill(place, Random(seed).fork("init").fork(parameter.name), parameter.whole_shape,
                                parameter.slice);
  } else {
    place.copy_(parameter.tensor);
  }
  parameter.tensor.set_data(place);
}

/// Allocates memory for a frozen parameter, in its storage format.
at::Tensor frozen_storage(const nn::Parameter& parameter, const at::TensorOptions& options) {
  const at::Tensor& tensor = parameter.tensor;
  const auto order = parameter.is_channels_last() ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  at::ScalarType type = tensor.is_floating_point() ? options.dtype().toScalarType() : tensor.scalar_type();
  if (parameter.weight.storage() == nn::StorageFormat::kBf16) type = at::kBFloat16;
  if (parameter.weight.storage() == nn::StorageFormat::kInt8) {
    type = at::kChar;
    parameter.weight.set_scales(at::ones({tensor.size(0)}, options.dtype(at::kFloat)));
  }
  return at::empty(tensor.sizes(), options.dtype(type), order);
}

/// Returns the indices of the parameters that end a bucket.
std::set<int64_t> bucket_ends(const std::vector<ParameterStore::Entry>& entries, const Sharding& sharding,
                              int64_t element_size) {
  const int64_t last = std::ssize(entries) - 1;
  std::set<int64_t> ends(sharding.bucket_splits.begin(), sharding.bucket_splits.end());
  if (!ends.empty() && *ends.rbegin() > last) {
    throw OptionError("bucket_splits", "must be below {}, the number of trainable tensors; got {}", entries.size(),
                      *ends.rbegin());
  }
  // Buckets are filled from the last parameter, in backward-pass order, so the small leftover bucket is reduced last.
  for (int64_t i = last, bytes = 0; i > 0 && sharding.bucket_splits.empty(); --i) {
    const ParameterStore::Entry& entry = entries[static_cast<size_t>(i)];
    bytes += entry.tensor.numel() * element_size;
    const ParameterStore::Entry& previous = entries[static_cast<size_t>(i) - 1];
    const bool may_end = bytes >= sharding.bucket_bytes && !entry.follows.is_same(previous.tensor);
    if (!may_end && entry.placement.unit == previous.placement.unit) continue;
    ends.insert(i - 1);
    bytes = 0;
  }
  if (last >= 0) ends.insert(last);
  return ends;
}

}  // namespace

at::Tensor ParameterStore::Entry::view(const at::Tensor& piece, int64_t origin) const {
  const at::Tensor elements = piece.narrow(0, range.begin - origin, tensor.numel());
  if (!is_channels_last()) return elements.view(tensor.sizes());
  return elements.view({tensor.size(0), tensor.size(2), tensor.size(3), tensor.size(1)}).permute({0, 3, 1, 2});
}

ParameterStore::ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed,
                               const at::TensorOptions& options, const Sharding& sharding)
    : mesh_(sharding.mesh), zero_(mesh_.replicas.size() > 1 ? sharding.zero : 0) {
  const at::NoGradGuard no_gradients;
  std::set<const void*> seen;
  for (const nn::Parameter& parameter : parameters) {
    const at::Tensor& tensor = parameter.tensor;
    if (!seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
    names_.push_back(parameter.name);
    has_layer_norms_ |= parameter.purpose.role == nn::Role::kLayerNorm;
    if (tensor.requires_grad()) count_ += c10::multiply_integers(parameter.whole_shape);
    const Placement placement =
        sharding.placement.contains(parameter.name) ? sharding.placement.at(parameter.name) : Placement();
    if (!placement.is_held) {
      tensor.set_data(kernels::placeholder(tensor.sizes(), options));
    } else if (tensor.requires_grad()) {
      if (parameter.weight.storage() != nn::StorageFormat::kFull)
        throw Error("{} is stored in fewer bits, so it cannot be trained; freeze it", parameter.name);
      // Only the GPU's kernels gain from `follows`.
      const auto previous = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return !options.device().is_cpu() && entry.tensor.is_same(parameter.follows);
      });
      entries_.insert(previous == entries_.end() ? previous : previous + 1, {parameter, placement});
    } else {
      materialize_frozen(frozen_.emplace_back(parameter), options, seed);
    }
  }

  for (size_t i = 0; i < entries_.size(); ++i) places_[entries_[i].tensor.unsafeGetTensorImpl()] = i;
  lay_out(sharding, static_cast<int64_t>(options.dtype().itemsize()));
  allocate(options, sharding.offloads && !options.device().is_cpu());
  for (const Bucket& bucket : buckets_) materialize_bucket(bucket, seed);
}

void ParameterStore::allocate(const at::TensorOptions& options, bool on_host) {
  const int64_t size = entries_.empty() ? 0 : entries_.back().range.end;
  if (on_host) {
    const at::TensorOptions host = options.device().is_meta() ? options : options.device(at::kCPU).pinned_memory(true);
    values_ = at::empty({owned_size()}, host);
    host_gradients_ = at::empty({owned_size()}, host).zero_();
  } else {
    values_ = at::zeros({shards_values() ? owned_size() : size}, options);
  }
  gradients_ = at::zeros({shards_gradients() ? owned_size() : size}, options);
}

void ParameterStore::materialize_frozen(const nn::Parameter& parameter, const at::TensorOptions& options,
                                        uint64_t seed) {
  const at::Tensor whole = frozen_storage(parameter, options);
  materialize(parameter, whole, seed);
  const nn::Role role = parameter.purpose.role;
  if (!shards_values() || !parameter.initializer || (role != nn::Role::kDense && role != nn::Role::kEmbedding)) return;
  const at::Tensor shard = whole.new_zeros({ceil_div(whole.numel(), mesh_.replicas.size())});
  const at::Tensor own =
      whole.view(-1).slice(0, mesh_.replicas.rank() * shard.numel(), (mesh_.replicas.rank() + 1) * shard.numel());
  shard.narrow(0, 0, own.numel()).copy_(own);
  frozen_shards_[parameter.tensor.unsafeGetTensorImpl()] = shard;
  parameter.tensor.set_data(kernels::placeholder(whole.sizes(), whole.options()));
}

at::Tensor ParameterStore::frozen_shard(const at::Tensor& tensor) const {
  const auto found = frozen_shards_.find(tensor.unsafeGetTensorImpl());
  return found == frozen_shards_.end() ? at::Tensor() : found->second;
}

int64_t ParameterStore::frozen_bytes() const {
  size_t bytes = 0;
  for (const nn::Parameter& parameter : frozen_) {
    const at::Tensor shard = frozen_shard(parameter.tensor);
    bytes += (shard.defined() ? shard : parameter.tensor).nbytes();
    if (const at::Tensor scales = parameter.weight.scales(); scales.defined()) bytes += scales.nbytes();
  }
  return static_cast<int64_t>(bytes);
}

void ParameterStore::lay_out(const Sharding& sharding, int64_t element_size) {
  int64_t size = 0;
  auto first = entries_.begin();
  for (const int64_t last : bucket_ends(entries_, sharding, element_size)) {
    const std::span<Entry> members(first, entries_.begin() + last + 1);
    first += std::ssize(members);
    const int64_t begin = size;
    for (Entry& entry : members) {
      entry.bucket = buckets_.size();
      entry.range = {size, size + round_up(entry.tensor.numel(), kAlignment)};
      size = entry.range.end;
    }
    size = members.back().range.end = begin + round_up(size - begin, kAlignment * mesh_.replicas.size());
    const Range range{begin, size};
    const Range owned = shards_updates() ? range.part(mesh_.replicas.rank(), mesh_.replicas.size()) : range;
    buckets_.push_back({members, range, owned, Range{0, owned.size()}.shifted(owned_size())});
  }
}

void ParameterStore::materialize_bucket(const Bucket& bucket, uint64_t seed) const {
  const bool is_temporary = has_only_owned_values();
  const at::Tensor whole = is_temporary ? values_.new_zeros({bucket.range.size()}) : slice(values_, bucket.range);
  for (const Entry& entry : bucket.entries) {
    materialize(entry, entry.view(whole, bucket.range.begin), seed);
    if (is_temporary) entry.tensor.set_data(kernels::placeholder(entry.tensor.sizes(), gradients_.options()));
    entry.tensor.mutable_grad() = shards_gradients() ? at::Tensor() : entry.view(gradients_);
  }
  if (is_temporary) owned_values(bucket).copy_(bucket.owned_part(whole));
}

const ParameterStore::Entry* ParameterStore::find(const at::Tensor& tensor) const {
  const auto place = places_.find(tensor.unsafeGetTensorImpl());
  return place == places_.end() ? nullptr : &entries_[place->second];
}

std::vector<size_t> ParameterStore::buckets_of(const Tensors& tensors) const {
  std::set<size_t> found;
  for (const at::Tensor& tensor : tensors) {
    if (const Entry* entry = find(tensor)) found.insert(entry->bucket);
  }
  return {found.begin(), found.end()};
}

Tensors ParameterStore::distinct_gradients() const {
  Tensors parts;
  for (const Bucket& bucket : buckets_) {
    if (!bucket.holders().is_leader()) continue;
    if (mesh_.tensor.is_leader()) {
      parts.push_back(optimizer_gradients(bucket));
      continue;
    }
    for (const Entry& entry : bucket.entries) {
      const Range range = entry.range.overlap(bucket.owned).shifted(-bucket.owned.begin);
      if (entry.is_split() && !range.empty()) parts.push_back(slice(optimizer_gradients(bucket), range));
    }
  }
  return parts;
}

}  // namespace stoker
