#include "stoker/optim/parameter_store.h"

#include <algorithm>
#include <set>

#include "stoker/base/error.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

constexpr int64_t kAlignment = 16;

int64_t round_up(int64_t size, int64_t multiple) { return ceil_div(size, multiple) * multiple; }

/// Gives a parameter the memory `place`, and its first values.
void settle(const nn::Parameter& parameter, const at::Tensor& place, uint64_t seed) {
  if (parameter.initializer) {
    parameter.initializer->fill(place, Random(seed).fork("init").fork(parameter.name));
  } else {
    place.copy_(parameter.tensor);
  }
  parameter.tensor.set_data(place);
}

/// The indices of the parameters that end a bucket.
std::set<int64_t> bucket_ends(const std::vector<ParameterStore::Entry>& entries, const Sharding& sharding,
                              int64_t element_size) {
  const int64_t last = std::ssize(entries) - 1;
  std::set<int64_t> ends(sharding.bucket_splits.begin(), sharding.bucket_splits.end());
  if (!ends.empty() && *ends.rbegin() > last) {
    throw OptionError("bucket_splits", "must be below {}, the number of trainable tensors; got {}", entries.size(),
                      *ends.rbegin());
  }
  // From the back, as the backward pass goes, so that the bucket which is left over is the one that overlaps nothing.
  for (int64_t i = last, bytes = 0; i > 0 && sharding.bucket_splits.empty(); --i) {
    bytes += entries[static_cast<size_t>(i)].tensor.numel() * element_size;
    if (bytes < sharding.bucket_bytes) continue;
    ends.insert(i - 1);
    bytes = 0;
  }
  if (last >= 0) ends.insert(last);
  return ends;
}

}  // namespace

at::Tensor ParameterStore::Entry::view(const at::Tensor& piece, int64_t origin) const {
  // Convolution weights are channels-last, which oneDNN and cuDNN both read fastest.
  const at::Tensor elements = piece.narrow(0, range.begin - origin, tensor.numel());
  if (tensor.dim() != 4) return elements.view(tensor.sizes());
  return elements.view({tensor.size(0), tensor.size(2), tensor.size(3), tensor.size(1)}).permute({0, 3, 1, 2});
}

ParameterStore::ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed,
                               const at::TensorOptions& options, const Sharding& sharding)
    : zero_(sharding.ranks > 1 ? sharding.zero : 0) {
  const at::NoGradGuard no_gradients;
  std::set<const void*> seen;
  std::vector<const nn::Parameter*> trainable;
  for (const nn::Parameter& parameter : parameters) {
    if (!seen.insert(parameter.tensor.unsafeGetTensorImpl()).second) continue;
    if (parameter.tensor.requires_grad()) {
      entries_.push_back({parameter.name, parameter.tensor, parameter.purpose});
      trainable.push_back(&parameter);
    } else {
      settle(parameter, at::empty(parameter.tensor.sizes(), options), seed);
    }
  }

  lay_out(sharding, static_cast<int64_t>(options.dtype().itemsize()));
  values_ = at::zeros({entries_.empty() ? 0 : entries_.back().range.end}, options);
  gradients_ = at::zeros({shards_gradients() ? owned_size() : values_.numel()}, options);
  for (size_t i = 0; i < entries_.size(); ++i) {
    settle(*trainable[i], entries_[i].view(values_), seed);
    entries_[i].tensor.mutable_grad() = shards_gradients() ? at::Tensor() : entries_[i].view(gradients_);
  }
}

void ParameterStore::lay_out(const Sharding& sharding, int64_t element_size) {
  int64_t size = 0;
  auto first = entries_.begin();
  for (const int64_t last : bucket_ends(entries_, sharding, element_size)) {
    const std::span<Entry> members(first, entries_.begin() + last + 1);
    first += std::ssize(members);
    const int64_t begin = size;
    for (Entry& entry : members) {
      entry.range = {size, size + round_up(entry.tensor.numel(), kAlignment)};
      size = entry.range.end;
    }
    size = members.back().range.end = begin + round_up(size - begin, kAlignment * sharding.ranks);
    const Range range{begin, size};
    const Range owned = shards_updates() ? range.part(sharding.rank, sharding.ranks) : range;
    buckets_.push_back({members, range, owned, Range{0, owned.size()}.shifted(owned_size())});
  }
}

int64_t ParameterStore::count() const {
  int64_t count = 0;
  for (const Entry& entry : entries_) count += entry.tensor.numel();
  return count;
}

}  // namespace stoker
