#pragma once

#include <string>
#include <vector>

#include "stoker/comm/traffic.h"
#include "stoker/engine/stage_runner.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

/// Measures the memory, the FLOPs and the traffic of one micro-batch's forward and backward pass, by running them. That
/// costs almost nothing for a model that was made in a `DryRun`, on meta tensors. Any other model really runs, on the
/// CPU.
class ModelProfile {
 public:
  /// One row of `stoker summary`.
  struct Layer {
    std::string name;
    std::string operation;       ///< Empty for a block of stock modules, whose FLOPs are unknown.
    std::vector<int64_t> shape;  ///< The shape of the output.
    int64_t parameters = 0;
    int64_t flops = 0;
    bool is_tuned = true;  ///< Whether one of Stoker's own kernels computes it.
  };

  /// The costs of one block. Those of the last block include the loss.
  struct Block {
    int64_t flops = 0;   ///< The FLOPs of all passes. A stock module is counted as a linear layer.
    traffic::Cost sent;  ///< What it sends to the other tensor and sequence ranks.
    int64_t output_bytes = 0;
    int64_t gradient_bytes = 0;  ///< The size of the outputs that have a gradient.
    // These three count the bytes beyond those that were live before the block's forward pass.
    int64_t kept_bytes = 0;
    int64_t forward_peak = 0;
    int64_t backward_peak = 0;
  };

  /// `model` and `task` must outlive the profile.
  ModelProfile(const Model& model, const Task& task, const EngineOptions& options);

  /// Returns the layers of a forward pass, in order.
  std::vector<Layer> layers(const Batch& batch) const;
  /// Returns the costs of each block in a training step, on the first rank of a fake `mesh`.
  std::vector<Block> blocks(const Batch& batch, Recomputation recomputation, const Mesh& mesh = {}) const;

 private:
  std::vector<Block> measure(const Batch& batch, const EngineOptions& options, const Mesh& mesh) const;

  const Model& model_;
  const Task& task_;
  EngineOptions engine_;
  at::TensorOptions options_;
  ParameterStore parameters_;
};

}  // namespace stoker
