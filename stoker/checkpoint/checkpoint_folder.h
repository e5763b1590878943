#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/checkpoint/snapshot.h"

namespace stoker {

/// The `checkpoints` folder of a run.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const fs::path& run) : path_(run / "checkpoints") {}

  static std::string step_name(int64_t step) { return "step-" + std::to_string(step); }
  static std::string best_name(const std::string& metric) { return "best-" + metric; }

  const fs::path& path() const { return path_; }

  /// Returns the newest intact step checkpoint, and logs a warning for each newer one that is damaged. The result is
  /// empty if there are no checkpoints. If all are damaged, this throws, so that a run never silently starts over.
  std::optional<Checkpoint> newest() const;
  /// Returns up to `count` intact step checkpoints, newest first. Autosaves are included only if `with_autosaves` is
  /// set.
  std::vector<Checkpoint> newest(int64_t count, bool with_autosaves) const;

  /// Prepares the folder for a run that continues from `step`. It removes unfinished writes, and renames the
  /// checkpoints of later steps to `LABEL-N`.
  void tidy(int64_t step, const std::string& label = "damaged") const;
  /// Renames a checkpoint to `old-NAME`, which frees its name without deleting it, and logs the reason.
  static void set_aside(const fs::path& checkpoint, std::string_view reason);

  /// Writes the snapshot under each of `names` in order. If one of them is `step-N`, it then removes earlier autosaves
  /// and all but the newest `keep` step checkpoints. Checkpoints that were written with a higher `keep` are not
  /// removed.
  void write(const Snapshot& snapshot, const std::vector<std::string>& names, std::optional<int64_t> keep) const;
  /// Calls `write` on a background thread, after waiting for the previous save. The snapshot must hold copies of the
  /// tensors.
  void save(Snapshot snapshot, std::vector<std::string> names, std::optional<int64_t> keep);
  /// Throws if the background save has failed. It does not block.
  void poll();
  /// Waits for the background save to finish, and throws if it failed.
  void wait();

 private:
  /// The settings, read from a checkpoint's `state.json`, that decide when it may be removed.
  struct Retention {
    bool is_autosave = false;
    std::optional<int64_t> keep;
  };

  std::map<int64_t, fs::path, std::greater<>> steps() const;
  const Retention& retention_of(const fs::path& checkpoint) const;
  void remove_old(int64_t newest, std::optional<int64_t> keep) const;

  fs::path path_;
  mutable std::map<fs::path, Retention> retentions_;
  std::future<void> saving_;
};

}  // namespace stoker
