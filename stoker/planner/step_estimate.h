#pragma once

#include <map>
#include <vector>

#include "stoker/config/registry.h"
#include "stoker/optim/optimizer.h"
#include "stoker/parallel/stages.h"
#include "stoker/planner/model_profile.h"

namespace stoker {

/// What a training step takes on one rank.
struct RankEstimate {
  /// The peak memory in bytes, by what it is used for.
  struct Memory {
    int64_t weights = 0;  ///< This includes their half-precision copies.
    int64_t gradients = 0;
    int64_t optimizer = 0;
    int64_t buckets = 0;  ///< The buffers for communication between data ranks.
    int64_t batches = 0;
    int64_t activations = 0;
    int64_t update = 0;  ///< The optimizer's temporary memory, beyond what freed buckets and activations make room for.

    int64_t total() const { return weights + gradients + optimizer + buckets + batches + activations + update; }
  };

  Memory memory;
  int64_t offloaded_bytes = 0;  ///< What a rank on a GPU keeps in the host's memory instead.
  traffic::Cost sent;
  double flops = 0;
  int64_t weights_passed = 0;  ///< The weights of the rank's blocks, counted once for each micro-batch.
  int64_t weights_updated = 0;
};

/// Estimates a training step on each rank of a layout. It lays out meta tensors in place of the parameters as an engine
/// would, and follows the pipeline schedule with the costs from a `ModelProfile`. Nothing is allocated or sent.
class StepEstimate {
 public:
  /// `model` must have been built for the layout's tensor group. This refuses whatever an engine would refuse.
  StepEstimate(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               const ParallelOptions& parallel, const std::vector<int64_t>& block_costs);

  const Stages& stages() const { return stages_; }

  /// Returns an estimate for each rank of the pipeline. `blocks` are the costs of the largest micro-batch, and all
  /// `micro_batches` together are `multiple` times as large. The caller adds the memory of the batches themselves.
  std::vector<RankEstimate> ranks(const std::vector<ModelProfile::Block>& blocks, int64_t micro_batches,
                                  double multiple) const;

 private:
  /// The memory of the data-parallel strategy's buffers while one block runs.
  struct Buffers {
    int64_t forward = 0;
    int64_t backward = 0;
    int64_t last_backward = 0;  ///< In the step's last backward pass.
  };

  /// The costs of one rank that do not depend on the size of a micro-batch.
  struct FixedCosts {
    RankEstimate per_step;
    traffic::Cost sent_per_micro_batch;
    int64_t weights = 0;
    int64_t update_bytes = 0;
    int64_t final_buffer_bytes = 0;
    std::map<int64_t, Buffers> buffers;  ///< By block.
  };

  FixedCosts fixed_costs(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
                         int64_t rank) const;
  void add_peak_of_passes(const std::vector<ModelProfile::Block>& blocks, int64_t rank, int64_t micro_batches,
                          RankEstimate::Memory& memory) const;

  ParallelOptions parallel_;
  Stages stages_;
  std::vector<FixedCosts> fixed_;  // For each rank of the pipeline.
};

}  // namespace stoker
