#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "stoker/base/files.h"
#include "stoker/engine/engine.h"

namespace stoker {

class EngineSaver;

/// Saves an engine, and restores it on any layout. Every rank makes one and calls the same functions; the leader alone
/// touches the folder, and only its arguments count.
class Checkpointer {
 public:
  /// The checkpoints go into `folder/checkpoints`, where the newest `keep` stay. The engine must outlive this.
  Checkpointer(Engine& engine, const fs::path& folder, std::optional<int64_t> keep = 3);
  /// Waits for the last save, and throws if that has failed, unless another exception is already under way.
  ~Checkpointer() noexcept(false);

  /// Goes on from the newest whole checkpoint, if there is one. Returns its `step` and the notes that it was saved
  /// with, or `{"step": 0}`.
  Json resume();

  /// After `step` steps. A model that a rank can hold is copied, and written while training goes on; a split one
  /// streams to the disk. Weights that are not finite are never saved: that throws `Diverged`. Checkpoints of later
  /// steps are from an earlier run, and are renamed to `superseded-N`.
  void save(int64_t step, const Json& notes = Json::object());
  /// Returns when all is on the disk, and throws if saving has failed.
  void wait();

 private:
  Group group_;
  std::unique_ptr<EngineSaver> saver_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

}  // namespace stoker
