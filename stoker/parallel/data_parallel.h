#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "stoker/comm/traffic.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/parallel/parallel_options.h"

namespace stoker {

/// The parameters that one block of a model uses. Both lists are empty for a block that another pipeline rank runs.
struct BlockParameters {
  Tensors own;
  Tensors borrowed;  ///< See `Model::Block::borrowed`.

  Tensors all() const {
    Tensors both = own;
    both.insert(both.end(), borrowed.begin(), borrowed.end());
    return both;
  }
};

/// A function that is called with a bucket's index in the step's last backward pass, once its owned gradients have been
/// reduced. It may be called again if a later block adds to them, and is not called for every bucket.
using BucketHook = std::function<void(size_t bucket)>;

/// A strategy for data parallelism: how the ranks that hold the same part of a model combine their gradients and keep
/// their weights equal. The engine calls these functions at fixed points of a step, and does not know which strategy it
/// has. They are collectives over the mesh's replicas, so a rank calls them even for a micro-batch in which it has no
/// samples.
class DataParallel {
 public:
  /// A block that is about to run.
  struct NextBlock {
    int64_t block;
    std::optional<int64_t> prefetch;  ///< The block that is certain to run after it, whose weights can be prefetched.
  };

  /// What a rank sends to the other replicas.
  struct Traffic {
    traffic::Cost per_step;
    traffic::Cost per_micro_batch;
  };

  /// Returns the strategy for the store's ZeRO stage. `parameters` must outlive it.
  static std::unique_ptr<DataParallel> make(const ParameterStore& parameters, std::vector<BlockParameters> blocks,
                                            const ParallelOptions& options, BucketHook on_reduced = {});

  virtual ~DataParallel() = default;

  /// Whether a block's weights exist only while it runs. Then each block runs alone, with its own autograd graph.
  virtual bool shards_weights() const { return false; }

  /// Calls `forward` while the block has its weights, and returns the block's outputs.
  virtual Tensors run_forward(NextBlock /*upcoming*/, const std::function<Tensors()>& forward) { return forward(); }
  /// Calls `backward` while the block has its weights and room for their gradients.
  virtual void run_backward(NextBlock /*upcoming*/, const std::function<void()>& backward) { backward(); }

  /// Is called before each micro-batch's backward pass through a stage.
  virtual void begin_backward(bool /*is_last_of_step*/) {}
  /// Is called after that pass. After the step's last one, the store's owned gradients are the sums over the
  /// replicas.
  virtual void finish_backward() = 0;
  /// Is called after this rank has changed the weights that it owns.
  virtual void sync_weights() {}

  /// Returns the most memory that gradient buckets in flight have taken since the last call.
  virtual int64_t take_peak_bucket_bytes() { return 0; }

  // The rest are estimates for the planner. They send nothing, and are not collectives.

  /// Returns what a rank with this many pipeline stages sends.
  virtual Traffic traffic(int64_t stages) const = 0;
  /// Returns the memory of the communication buffers while a block of `stage` runs forward.
  virtual int64_t forward_buffer_bytes(int64_t /*block*/, Range /*stage*/) const { return 0; }
  /// Returns the memory of the communication buffers while a block of `stage` runs backward.
  virtual int64_t backward_buffer_bytes(int64_t block, Range stage, bool is_last_of_step) const = 0;
  /// Returns the most memory that the communication buffers take after the last block's backward pass.
  virtual int64_t final_buffer_bytes() const { return 0; }
};

/// Returns the size of a bucket's gradients in memory.
int64_t bytes_of(const ParameterStore::Bucket& bucket, const ParameterStore& parameters);
/// Returns the cost of sending the store's gradients in the type `wire`, given the cost in their own type.
traffic::Cost on_wire(traffic::Cost cost, WireDtype wire, const ParameterStore& parameters);

}  // namespace stoker
