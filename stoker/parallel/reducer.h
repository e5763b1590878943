#pragma once

#include <any>
#include <memory>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/parallel/data_parallel.h"

namespace stoker {

/// Sums the replicas' gradients, one bucket at a time, while the backward pass goes on. It all-reduces them, or if
/// the store shards its updates, reduce-scatters them.
///
/// Buckets start in a fixed order, from the last to the first, each as soon as all of its gradients have arrived. So a
/// parameter that some rank does not use only delays its bucket until `finish`, and the ranks never disagree on the
/// order.
class Reducer {
 public:
  /// Every rank of the job must construct one.
  Reducer(const ParameterStore& parameters, const ParallelOptions& options, BucketHook on_reduced);
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer() = default;

  /// Call `begin` and `finish` around each backward pass of a step, even one in which this rank has no samples. After
  /// the last pass, the store's owned gradients are the sums over the replicas.
  void begin(bool is_last_pass);
  void finish();

  /// Returns the most memory that buckets in flight have taken since the last call.
  int64_t take_peak_bytes() { return std::exchange(peak_bytes_, 0); }

 private:
  struct Transfer {
    size_t missing = 0;    ///< The number of gradients that this pass has not produced yet.
    at::Tensor gradients;  ///< If the store keeps only a shard, these exist just for the transfer.
    std::unique_ptr<Work> work;
  };

  void on_gradient(size_t bucket, const ParameterStore::Entry& entry);
  const at::Tensor& gradients(size_t bucket);
  void start_next();
  void complete(size_t bucket);
  void note_memory();

  const ParameterStore& parameters_;
  Group group_;
  bool overlaps_;
  WireDtype wire_;
  BucketHook on_reduced_;
  std::vector<Transfer> transfers_;
  std::vector<std::any> accumulators_;  // Kept alive for their hooks. LibTorch's versions differ in the type.
  bool is_active_ = false;
  bool is_last_pass_ = false;
  size_t unstarted_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace stoker
