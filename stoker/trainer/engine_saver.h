#pragma once

#include "stoker/engine/engine.h"
#include "stoker/trainer/checkpoint_folder.h"

namespace stoker {

/// Takes an engine's tensors and counters to a checkpoint and back, on any layout. All of it is collective; the leader
/// alone touches the folder.
class EngineSaver {
 public:
  /// The engine must outlive this.
  EngineSaver(Engine& engine, const fs::path& run, std::optional<int64_t> keep)
      : engine_(engine), folder_(run), keep_(keep) {}

  CheckpointFolder& folder() { return folder_; }
  /// All ranks need the checkpoint's `state`. A branch starts at zero whatever optimizer state is missing.
  void restore(const std::optional<Checkpoint>& checkpoint, const Json& state, bool is_branch);
  /// Saves under each of the names. An autosave before the first update leaves out the optimizer, which has no state
  /// yet. If a weight is not finite, this saves nothing and returns its name.
  std::string write(const std::vector<std::string>& names, Json state);

 private:
  Engine& engine_;
  CheckpointFolder folder_;
  std::optional<int64_t> keep_;
};

/// Those of a checkpoint of this very model. Collective; only the leader's checkpoint counts.
void load_saved_weights(Engine& engine, const std::optional<Checkpoint>& checkpoint);

}  // namespace stoker
