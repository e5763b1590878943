#pragma once

#include <map>
#include <vector>

#include "stoker/base/registry.h"
#include "stoker/engine/footprint.h"
#include "stoker/engine/placement.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

/// What a training step takes on one rank.
struct Load {
  /// In bytes.
  struct Memory {
    int64_t weights = 0;  ///< With their rounded copy.
    int64_t gradients = 0;
    int64_t optimizer = 0;
    int64_t buckets = 0;  ///< On their way between ranks.
    int64_t batches = 0;
    int64_t activations = 0;
    int64_t update = 0;  ///< What the optimizer needs for a moment, beyond the room that the last two leave.

    int64_t total() const { return weights + gradients + optimizer + buckets + batches + activations + update; }
  };

  Memory memory;
  int64_t sent_bytes = 0;
  double flops = 0;
  int64_t weights_passed = 0;  ///< Those of its blocks, once for each micro-batch.
  int64_t weights_updated = 0;
};

/// What the ranks of a layout would hold, and from that and a `Footprint`, what a step would take on each. It lays
/// out stand-ins for the parameters as an engine would, and follows the timetables; nothing is allocated or sent.
class Forecast {
 public:
  /// `model` was built for the layout's tensor group. What an engine would refuse, this does too.
  Forecast(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
           const ParallelOptions& parallel, const std::vector<int64_t>& block_costs);

  const Stages& stages() const { return stages_; }

  /// For each rank of the pipeline. `blocks` is for the largest micro-batch, and those of all `rounds` are
  /// `multiple` times as large. The batches' own memory is left to the caller.
  std::vector<Load> loads(const std::vector<Footprint::Block>& blocks, int64_t rounds, double multiple) const;

 private:
  struct Holding {
    Load lasting;  ///< What depends on no micro-batch.
    int64_t update_bytes = 0;
    int64_t most_in_flight = 0;
    int64_t sent_in_each_round = 0;
    int64_t weights = 0;
    std::map<int64_t, int64_t> in_flight;       ///< By block: the buckets under way while it runs backward.
    std::map<int64_t, int64_t> gathered_bytes;  ///< By block, under ZeRO 3.
  };

  Holding hold(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               int64_t rank) const;
  void add_traffic(const ParameterStore& parameters, const Optimizer& optimizer, Holding& holding) const;
  void add_passes(const std::vector<Footprint::Block>& blocks, int64_t rank, int64_t rounds,
                  Load::Memory& memory) const;
  int64_t gradient_bytes_on_wire(int64_t bytes) const;

  ParallelOptions parallel_;
  int64_t element_size_;
  Stages stages_;
  std::vector<Holding> holdings_;
};

}  // namespace stoker
