#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "stoker/base/files.h"
#include "stoker/engine/engine.h"

namespace stoker {

class EngineSaver;

/// Saves an engine's state, and restores it on any parallel layout. Every rank constructs a checkpointer and calls the
/// same functions. Only the leader (rank 0) accesses the folder, and only its arguments are used.
class Checkpointer {
 public:
  /// Checkpoints are written to `folder/checkpoints`, and the newest `keep` are kept. An empty `keep` keeps them all.
  /// `engine` must outlive the checkpointer.
  Checkpointer(Engine& engine, const fs::path& folder, std::optional<int64_t> keep = 3);
  /// Waits for the last save and throws if it failed. If another exception is already propagating, the failure is only
  /// logged.
  ~Checkpointer() noexcept(false);

  /// Restores the engine from the newest intact checkpoint, and returns the notes that it was saved with, plus its
  /// `step`. If there is no checkpoint, this returns `{"step": 0}`.
  Json resume();

  /// Saves a checkpoint of the state after `step` steps. If each rank holds the whole model, the state is copied and
  /// written in the background; a split model is streamed to disk before this returns. If a weight is not finite, this
  /// saves nothing and throws `Diverged`. Existing checkpoints of later steps come from an earlier run, and are renamed
  /// to `superseded-N`.
  void save(int64_t step, const Json& notes = Json::object());
  /// Waits until the last checkpoint is on disk, and throws if saving it failed.
  void wait();

 private:
  Group group_;
  std::unique_ptr<EngineSaver> saver_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

}  // namespace stoker
