#pragma once

#include "stoker/engine/engine.h"
#include "stoker/parallel/sharded_state_dict.h"

namespace stoker {

/// An engine's tensors as the two state dicts of a checkpoint, whose names and shapes do not depend on the layout. The
/// constructor and all functions are collectives.
class EngineState {
 public:
  /// `engine` must outlive this object, and this object the state dicts that it returns.
  explicit EngineState(Engine& engine) : engine_(engine), p2p_(engine.group()) {}

  /// Returns the model's parameters and buffers, except the base of a LoRA model.
  ShardedStateDict weights() { return {weight_shards(/*with_base=*/false), engine_.group(), p2p_}; }
  /// Returns everything else that training continues from, under names such as "fc.weight.exp_avg". Save it inside
  /// `Engine::with_final_weights`.
  ShardedStateDict optimizer();

  /// Loads the tensors of rank 0's `state` into the model, and rounds them to its storage formats.
  void load_weights(const LazyStateDict& state);

 private:
  std::vector<Shard> weight_shards(bool with_base) const;

  Engine& engine_;
  PointToPoint p2p_;
};

}  // namespace stoker
