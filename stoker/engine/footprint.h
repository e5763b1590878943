#pragma once

#include <string>
#include <vector>

#include "stoker/engine/passes.h"

namespace stoker {

/// What the passes of one micro-batch take, found by going through them. That costs next to nothing if the model was
/// made in a `Rehearsal`. Any other model is really run, on the CPU.
class Footprint {
 public:
  struct Layer {
    std::string name;
    std::string operation;  ///< Empty for a block of stock modules, whose FLOPs are unknown.
    std::vector<int64_t> shape;
    int64_t parameters = 0;
    int64_t flops = 0;
  };

  /// The last one includes the loss.
  struct Block {
    int64_t flops = 0;       ///< Of all passes. A stock module is taken for a dense layer.
    int64_t sent_bytes = 0;  ///< To the other ranks of its tensor group.
    int64_t output_bytes = 0;
    int64_t gradient_bytes = 0;  ///< Of those outputs that have one.
    // Bytes beyond those that were live before its forward pass.
    int64_t kept_bytes = 0;
    int64_t forward_peak = 0;
    int64_t backward_peak = 0;
  };

  /// `model` and `task` must outlive this.
  Footprint(const Model& model, const Task& task, const EngineOptions& options);

  /// Those of a forward pass, in order.
  std::vector<Layer> layers(const Batch& batch) const;
  std::vector<Block> blocks(const Batch& batch, Recomputation recomputation) const;

 private:
  const Model& model_;
  const Task& task_;
  EngineOptions engine_;
  at::TensorOptions options_;
  ParameterStore parameters_;
};

}  // namespace stoker
