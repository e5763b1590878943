#pragma once

#include <any>
#include <memory>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/engine/parallel_options.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

/// Adds up the ranks' gradients, a bucket at a time, while the backward pass goes on.
///
/// Buckets start in one fixed order, from the last to the first, each once all its gradients have arrived. So a
/// parameter that some rank does not use only delays its bucket until `finish`, and the ranks never disagree.
/// Under ZeRO 3 it does nothing; see `BlockShards`.
class Reducer {
 public:
  /// Collective.
  Reducer(const ParameterStore& parameters, const ParallelOptions& options);
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer() = default;

  /// Call these around each backward pass of a step, also one for which this rank has no samples. After the last,
  /// the store's owned gradients are the sums over the data ranks.
  void begin(bool is_last_pass);
  void finish();

  /// The most memory that buckets under way have taken since the last call.
  int64_t take_peak_bytes() { return std::exchange(peak_bytes_, 0); }

 private:
  struct Transfer {
    size_t missing = 0;    ///< Gradients that this round has not brought yet.
    at::Tensor gradients;  ///< If the store keeps only a shard, these exist just for the transfer.
    std::unique_ptr<Work> work;
  };

  void on_gradient(size_t bucket, const ParameterStore::Entry& entry);
  const at::Tensor& gradients(size_t bucket);
  void start_next();
  void settle(size_t bucket);
  void note_memory();

  const ParameterStore& parameters_;
  Group group_;
  bool overlaps_;
  Wire wire_;
  std::vector<Transfer> transfers_;
  std::vector<std::any> accumulators_;  // Kept alive for their hooks. LibTorch's versions differ in the type.
  bool is_active_ = false;
  size_t unstarted_ = 0;
  int64_t peak_bytes_ = 0;
};

/// About the memory that buckets under way take on a rank when the `latest` has just left. The true figure depends on
/// how the ranks keep pace.
int64_t bytes_in_flight(const ParameterStore& parameters, size_t latest);
int64_t most_bytes_in_flight(const ParameterStore& parameters);

}  // namespace stoker
