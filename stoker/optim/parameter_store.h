#pragma once

#include <ATen/ATen.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/range.h"
#include "stoker/comm/mesh.h"
#include "stoker/nn/layer.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Where a parameter is kept.
struct Custody {
  bool is_held = true;  ///< By this rank's stages.
  int64_t unit = 0;     ///< Parameters of different units never share a bucket.
  Group holders;        ///< The ranks of the pipeline that use it. If there are several, it is a unit by itself.
};

/// How the parameters are divided among the ranks.
struct Sharding {
  Mesh mesh;
  /// With 1, a data rank updates only its own part of each bucket. With 2, it also keeps only that part's gradient,
  /// and with 3, only that part's values.
  int64_t zero = 0;
  int64_t bucket_bytes = std::numeric_limits<int64_t>::max();
  /// If given, these decide the buckets instead: the index of the last parameter in each.
  std::vector<int64_t> bucket_splits;
  /// By name, for those that differ from the default.
  std::map<std::string, Custody> custody;
};

/// Owns this rank's trainable parameters as one flat buffer, and their gradients as another. The modules' tensors
/// become views of them, so that updating, clipping, reducing and sharding are all operations on ranges. What the
/// rank does not hold, or holds only a shard of, is left a placeholder.
class ParameterStore {
 public:
  struct Entry : nn::Parameter {
    Custody custody;
    size_t bucket = 0;
    Range range;  ///< Among all buckets' elements. Includes the zeros that pad it, so that ranges adjoin.

    /// This parameter, in its shape, within a piece of a flat buffer that starts at element `origin`.
    at::Tensor view(const at::Tensor& piece, int64_t origin = 0) const;
  };

  /// Consecutive parameters whose gradients travel together. Its size divides evenly among the data ranks.
  struct Bucket {
    std::span<const Entry> entries;
    Range range;
    Range owned;  ///< What this rank updates: all of `range`, unless it is sharded.
    Range local;  ///< Where that lies in a buffer of all that this rank owns.

    const Group& holders() const { return entries.front().custody.holders; }
    /// The owned part of a flat tensor that is the whole bucket.
    at::Tensor owned_part(const at::Tensor& whole) const { return slice(whole, owned.shifted(-range.begin)); }
  };

  /// Declared parameters get initial values keyed by `seed` and their names; others keep theirs.
  /// A tensor listed under several names is stored once, under the first.
  ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed, const at::TensorOptions& options,
                 const Sharding& sharding = {});
  ParameterStore(const ParameterStore&) = delete;
  ParameterStore& operator=(const ParameterStore&) = delete;
  ~ParameterStore() = default;

  /// The whole model's trainable tensors, and their elements.
  const std::vector<std::string>& names() const { return names_; }
  int64_t count() const { return count_; }

  /// This rank's, in the order given. Frozen parameters are not among them.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  /// Null for a tensor that has no entry.
  const Entry* find(const at::Tensor& tensor) const;
  /// The indices of the buckets that have any of these.
  std::vector<size_t> buckets_of(const Tensors& tensors) const;

  const Mesh& mesh() const { return mesh_; }
  int64_t owned_size() const { return buckets_.empty() ? 0 : buckets_.back().local.end; }
  bool shards_updates() const { return zero_ >= 1; }
  bool shards_gradients() const { return zero_ >= 2; }
  bool shards_values() const { return zero_ >= 3; }

  /// Each is laid out by `Bucket::range`, or if it is sharded, by `Bucket::local`.
  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  at::Tensor owned_values(const Bucket& bucket) const {
    return slice(values_, shards_values() ? bucket.local : bucket.owned);
  }
  at::Tensor owned_gradients(const Bucket& bucket) const {
    return slice(gradients_, shards_gradients() ? bucket.local : bucket.owned);
  }
  /// The owned gradients, less those that another rank of the pipeline or the tensor group answers for.
  Tensors distinct_gradients() const;

 private:
  void lay_out(const Sharding& sharding, int64_t element_size);
  void settle_bucket(const Bucket& bucket, uint64_t seed) const;

  Mesh mesh_;
  int64_t zero_;
  std::vector<std::string> names_;
  int64_t count_ = 0;
  std::vector<Entry> entries_;
  std::map<const void*, size_t> places_;
  std::vector<Bucket> buckets_;
  at::Tensor values_;
  at::Tensor gradients_;
};

}  // namespace stoker
