#pragma once

#include "stoker/engine/engine.h"
#include "stoker/trainer/checkpoint_folder.h"

namespace stoker {

/// Saves an engine, and restores it on any layout. Every rank makes one and calls the same functions; the leader alone
/// touches the folder, and only its arguments count.
class Checkpointer {
 public:
  /// The checkpoints go into `folder/checkpoints`, where the newest `keep` stay. The engine must outlive this.
  Checkpointer(Engine& engine, const fs::path& folder, std::optional<int64_t> keep = 3)
      : engine_(engine), folder_(folder), keep_(keep) {}

  /// Goes on from the newest whole checkpoint, if there is one. Returns its `step` and the notes that it was saved
  /// with, or `{"step": 0}`.
  Json resume();

  /// After `step` steps. A model that a rank can hold is copied, and written while training goes on; a split one
  /// streams to the disk. Weights that are not finite are never saved: that throws `Diverged`.
  void save(int64_t step, const Json& notes = Json::object());
  /// Returns when all is on the disk, and throws if saving has failed.
  void wait() { folder_.wait(); }

  // What those are made of, for the `Trainer`.
  CheckpointFolder& folder() { return folder_; }
  /// All ranks need the checkpoint's `state`. A branch starts at zero whatever optimizer state is missing.
  void restore(const std::optional<Checkpoint>& checkpoint, const Json& state, bool is_branch);
  /// Returns the name of a weight that is not finite instead, if there is one.
  std::string write(const std::vector<std::string>& names, Json state);

 private:
  Engine& engine_;
  CheckpointFolder folder_;
  std::optional<int64_t> keep_;
};

/// Those of a checkpoint of this very model. Collective; only the leader's `file` counts.
void load_saved_weights(Engine& engine, const fs::path& file);

}  // namespace stoker
