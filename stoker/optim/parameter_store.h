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

/// Which ranks of a pipeline keep a parameter, and with which others it may share a bucket.
struct Placement {
  bool is_held = true;  ///< Whether this rank's stages use the parameter.
  int64_t unit = 0;     ///< Parameters of different units never share a bucket, as with FSDP's units.
  Group holders;        ///< The ranks of the pipeline that use it. If there are several, it is a unit by itself.
};

/// How a model's parameters are divided among the ranks.
struct Sharding {
  Mesh mesh;
  /// The ZeRO stage. With 1, a replica updates only its own shard of each bucket. With 2, it also keeps only that
  /// shard's gradient. With 3, it also keeps only that shard's values.
  int64_t zero = 0;
  int64_t bucket_bytes = std::numeric_limits<int64_t>::max();
  /// The index of the last parameter in each bucket. If this is not empty, it replaces `bucket_bytes`.
  std::vector<int64_t> bucket_splits;
  /// The placement of each parameter, by name. A parameter that is missing has the default one.
  std::map<std::string, Placement> placement;
  /// Whether the optimizer works on the host, while the model is on a GPU. For a model on the CPU, this has no effect.
  bool offloads = false;
};

/// Owns this rank's trainable parameters as one flat buffer, and their gradients as another. The modules' tensors
/// become views of those buffers, so updating, clipping, reducing and sharding are all operations on ranges. A
/// parameter that the rank does not hold, or holds only a shard of, stays a placeholder. A frozen parameter gets memory
/// of its own, in its weight's storage format. ZeRO 3 shards the frozen matrices and embedding tables one by one.
///
/// If the store offloads, the values that it owns are in the host's pinned memory, next to a buffer for their
/// gradients. `Offload` copies both between the host and the GPU.
class ParameterStore {
 public:
  /// Every entry and every rank's part of a bucket starts at a multiple of this many elements.
  static constexpr int64_t kAlignment = 16;

  /// A trainable parameter and its place in the flat buffers.
  struct Entry : nn::Parameter {
    Placement placement;
    size_t bucket = 0;
    Range range;  ///< Its elements among those of all buckets, with the zeros that pad it up to the next entry.

    /// Returns this parameter, in its shape, as a view of a flat `piece` that starts at element `origin` of the buffer.
    at::Tensor view(const at::Tensor& piece, int64_t origin = 0) const;
  };

  /// Consecutive parameters whose gradients are reduced together. Its size divides evenly among the replicas.
  struct Bucket {
    std::span<const Entry> entries;
    Range range;
    Range owned;  ///< The part that this rank updates, which is all of `range` without ZeRO.
    Range local;  ///< Where that part lies in a buffer that has only what this rank owns.

    /// Returns the ranks of the pipeline that have a copy of this bucket.
    const Group& holders() const { return entries.front().placement.holders; }
    /// Returns the owned part of a flat tensor that holds the whole bucket.
    at::Tensor owned_part(const at::Tensor& whole) const { return slice(whole, owned.shifted(-range.begin)); }
  };

  /// Gives the parameters memory. Declared ones get initial values that depend on `seed` and their names, and others
  /// keep their values. A tensor that is listed under several names is stored once, under the first.
  ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed, const at::TensorOptions& options,
                 const Sharding& sharding = {});
  ParameterStore(const ParameterStore&) = delete;
  ParameterStore& operator=(const ParameterStore&) = delete;
  ~ParameterStore() = default;

  /// Returns the names of all of the model's parameters, including the frozen ones and those of other ranks.
  const std::vector<std::string>& names() const { return names_; }
  /// Returns the number of elements in the whole model's trainable tensors.
  int64_t count() const { return count_; }
  /// Whether the model has a layer norm or an RMS norm on any rank, as transformers do.
  bool has_layer_norms() const { return has_layer_norms_; }

  /// Returns this rank's trainable parameters, in the order in which they were given. On a GPU, one that
  /// `follows` another comes right after it.
  const std::vector<Entry>& entries() const { return entries_; }
  /// Returns the frozen parameters that this rank holds.
  const std::vector<nn::Parameter>& frozen() const { return frozen_; }
  /// Returns this rank's part of a frozen tensor's elements, or an undefined tensor if it is not sharded. All parts
  /// have the same size, so the last ones may end in padding.
  at::Tensor frozen_shard(const at::Tensor& tensor) const;
  /// Returns the memory that the frozen parameters take on this rank.
  int64_t frozen_bytes() const;
  const std::vector<Bucket>& buckets() const { return buckets_; }
  /// Returns a tensor's entry, or null if it has none.
  const Entry* find(const at::Tensor& tensor) const;
  /// Returns the indices of the buckets that hold any of these tensors.
  std::vector<size_t> buckets_of(const Tensors& tensors) const;

  const Mesh& mesh() const { return mesh_; }
  /// Returns the number of elements that this rank updates.
  int64_t owned_size() const { return buckets_.empty() ? 0 : buckets_.back().local.end; }
  bool shards_updates() const { return zero_ >= 1; }
  bool shards_gradients() const { return zero_ >= 2; }
  bool shards_values() const { return zero_ >= 3; }
  bool offloads() const { return host_gradients_.defined(); }
  /// Whether `values` has only what this rank owns, so that the model's parameters are not views of it.
  bool has_only_owned_values() const { return shards_values() || offloads(); }
  /// Returns the device that the model runs on.
  at::Device device() const { return gradients_.device(); }

  /// Returns the flat buffer of values. It is indexed by `Bucket::range`, or by `Bucket::local` if it has only the
  /// owned ones.
  const at::Tensor& values() const { return values_; }
  /// Returns the flat buffer of gradients. It is indexed by `Bucket::range`, or by `Bucket::local` if it is sharded.
  const at::Tensor& gradients() const { return gradients_; }
  at::Tensor owned_values(const Bucket& bucket) const {
    return slice(values_, has_only_owned_values() ? bucket.local : bucket.owned);
  }
  at::Tensor owned_gradients(const Bucket& bucket) const {
    return slice(gradients_, shards_gradients() ? bucket.local : bucket.owned);
  }
  /// These two return the gradients that the optimizer reads: those above, or if the store offloads, their copy.
  const at::Tensor& optimizer_gradients() const { return offloads() ? host_gradients_ : gradients_; }
  at::Tensor optimizer_gradients(const Bucket& bucket) const {
    return offloads() ? slice(host_gradients_, bucket.local) : owned_gradients(bucket);
  }
  /// Returns the optimizer's gradients without the copies that other ranks of the pipeline or the tensor group also
  /// have, so that a sum over those ranks counts each gradient once.
  Tensors distinct_gradients() const;

 private:
  void lay_out(const Sharding& sharding, int64_t element_size);
  /// Allocates the flat buffers. With `on_host`, the optimizer's are in pinned host memory.
  void allocate(const at::TensorOptions& options, bool on_host);
  void materialize_frozen(const nn::Parameter& parameter, const at::TensorOptions& options, uint64_t seed);
  void materialize_bucket(const Bucket& bucket, uint64_t seed) const;

  Mesh mesh_;
  int64_t zero_;
  std::vector<std::string> names_;
  int64_t count_ = 0;
  bool has_layer_norms_ = false;
  std::vector<Entry> entries_;
  std::vector<nn::Parameter> frozen_;
  std::map<const void*, at::Tensor> frozen_shards_;
  std::map<const void*, size_t> places_;
  std::vector<Bucket> buckets_;
  at::Tensor values_;
  at::Tensor gradients_;
  at::Tensor host_gradients_;
};

}  // namespace stoker
