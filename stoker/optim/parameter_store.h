#pragma once

#include <ATen/ATen.h>

#include <span>
#include <string>
#include <vector>

#include "stoker/base/range.h"
#include "stoker/nn/layer.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// How the parameters are divided among data ranks.
struct Sharding {
  int64_t rank = 0;
  int64_t ranks = 1;
  /// With 1, a rank updates only its own part of each bucket. With 2, it also keeps only that part's gradient.
  int64_t zero = 0;
  int64_t bucket_bytes = std::numeric_limits<int64_t>::max();
  /// If given, these decide the buckets instead: the index of the last parameter in each.
  std::vector<int64_t> bucket_splits;
};

/// Owns a model's trainable parameters as one flat buffer, and their gradients as another. The modules' tensors
/// become views of them, so that updating, clipping, reducing and sharding are all operations on ranges.
class ParameterStore {
 public:
  struct Entry {
    std::string name;
    at::Tensor tensor;
    nn::Purpose purpose;
    Range range;  ///< In the values. Includes the zeros that pad it, so that ranges adjoin.

    /// This parameter, in its shape, within a piece of a flat buffer that starts at element `origin`.
    at::Tensor view(const at::Tensor& piece, int64_t origin = 0) const;
  };

  /// Consecutive parameters whose gradients travel together. Its size divides evenly among the ranks.
  struct Bucket {
    std::span<const Entry> entries;
    Range range;
    Range owned;  ///< What this rank updates: all of `range`, unless it is sharded.
    Range local;  ///< Where that lies in a buffer of all that this rank owns.
  };

  /// Declared parameters get initial values keyed by `seed` and their names; others keep theirs.
  /// A tensor listed under several names is stored once, under the first.
  ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed, const at::TensorOptions& options,
                 const Sharding& sharding = {});
  ParameterStore(const ParameterStore&) = delete;
  ParameterStore& operator=(const ParameterStore&) = delete;
  ~ParameterStore() = default;

  /// In the order given. Frozen parameters are not among them.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  /// Trainable elements, without padding.
  int64_t count() const;
  int64_t owned_size() const { return buckets_.empty() ? 0 : buckets_.back().local.end; }
  bool shards_updates() const { return zero_ >= 1; }
  bool shards_gradients() const { return zero_ >= 2; }

  const at::Tensor& values() const { return values_; }
  /// Laid out like the values, or if they are sharded, by `Bucket::local`.
  const at::Tensor& gradients() const { return gradients_; }
  at::Tensor owned_gradients(const Bucket& bucket) const {
    return slice(gradients_, shards_gradients() ? bucket.local : bucket.owned);
  }

 private:
  void lay_out(const Sharding& sharding, int64_t element_size);

  int64_t zero_;
  std::vector<Entry> entries_;
  std::vector<Bucket> buckets_;
  at::Tensor values_;
  at::Tensor gradients_;
};

}  // namespace stoker
