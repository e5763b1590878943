#pragma once

#include "stoker/checkpoint/checkpoint_folder.h"
#include "stoker/checkpoint/engine_state.h"

namespace stoker {

/// Writes an engine's tensors and counters to a checkpoint, and restores them on any layout. The constructor and the
/// functions are collectives, and only rank 0 touches the folder.
class EngineSaver {
 public:
  /// `engine` must outlive the saver.
  EngineSaver(Engine& engine, const fs::path& run, std::optional<int64_t> keep)
      : engine_(engine), tensors_(engine), folder_(run), keep_(keep) {}

  CheckpointFolder& folder() { return folder_; }

  /// Restores the engine from rank 0's `checkpoint`, whose `state` every rank needs. For a branch, optimizer state that
  /// the checkpoint lacks starts at zero.
  void restore(const std::optional<Checkpoint>& checkpoint, const Json& state, bool is_branch);

  /// Saves a checkpoint under each of the names. An autosave before the first update leaves out the optimizer, which
  /// has no state yet. If a weight is not finite, this saves nothing and returns the weight's name.
  std::string write(const std::vector<std::string>& names, Json state);

 private:
  Engine& engine_;
  EngineState tensors_;
  CheckpointFolder folder_;
  std::optional<int64_t> keep_;
};

/// Loads the weights of rank 0's `checkpoint`, which must be of exactly this model. It is a collective.
void load_saved_weights(EngineState& tensors, const std::optional<Checkpoint>& checkpoint);

}  // namespace stoker
