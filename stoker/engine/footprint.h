#pragma once

#include <string>
#include <vector>

#include "stoker/base/registry.h"
#include "stoker/engine/parallel_options.h"
#include "stoker/engine/passes.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

/// What a training step of a model takes on one rank, found by going through it without communication. That costs
/// next to nothing if the model was made in a `Rehearsal`. Any other model is really run, on the CPU.
class Footprint {
 public:
  struct Layer {
    std::string name;
    std::string operation;  ///< Empty for a block of stock modules, whose FLOPs are unknown.
    std::vector<int64_t> shape;
    int64_t parameters = 0;
    int64_t flops = 0;
  };

  /// In bytes.
  struct Memory {
    int64_t weights = 0;  ///< With their rounded copy.
    int64_t gradients = 0;
    int64_t optimizer = 0;
    int64_t buckets = 0;
    int64_t batches = 0;
    int64_t activations = 0;

    int64_t total() const { return weights + gradients + optimizer + buckets + batches + activations; }
  };

  /// `model` and `task` must outlive this.
  Footprint(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
            const ParallelOptions& parallel);

  /// Those of a forward pass, in order.
  std::vector<Layer> layers(const Batch& batch);
  /// `batch` is a rank's share, of which the loader holds `prefetched` more.
  Memory memory(const Batch& batch, int64_t micro_batch_size, int64_t prefetched);

 private:
  const Model& model_;
  const Task& task_;
  at::TensorOptions options_;
  Memory lasting_;
  ParameterStore parameters_;
  Passes passes_;
};

}  // namespace stoker
