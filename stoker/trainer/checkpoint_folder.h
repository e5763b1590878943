#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/snapshot.h"

namespace stoker {

/// The `checkpoints` folder of a run.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const fs::path& run) : path_(run / "checkpoints") {}

  static std::string step_name(int64_t step) { return "step-" + std::to_string(step); }
  static std::string best_name(const std::string& metric) { return "best-" + metric; }

  const fs::path& path() const { return path_; }

  /// The newest whole checkpoint of a step, with a warning for each damaged one that is newer. Empty if there
  /// are none at all; if there are only damaged ones, this throws, so that no run silently starts over.
  std::optional<Checkpoint> newest() const;
  /// The same for up to `count` of them, the newest first. Autosaves are among them only with `with_autosaves`.
  std::vector<Checkpoint> newest(int64_t count, bool with_autosaves) const;

  /// Readies the folder for a run that goes on from `step`: removes unfinished writes, and renames later
  /// checkpoints to `LABEL-N`.
  void tidy(int64_t step, const std::string& label = "damaged") const;
  /// Renames a checkpoint that must make way but may be wanted, and logs why.
  static void set_aside(const fs::path& checkpoint, std::string_view reason);

  /// Writes the snapshot under each name in turn. If one was a step's, it then removes earlier autosaves, and the
  /// earlier checkpoints beyond the newest `keep`, except those that were written under a higher `keep`.
  void write(const Snapshot& snapshot, const std::vector<std::string>& names, std::optional<int64_t> keep) const;
  /// The same on another thread, for a snapshot that is a copy. Waits for the save before it.
  void save(Snapshot snapshot, std::vector<std::string> names, std::optional<int64_t> keep);
  /// Throws if the save under way has failed. `wait` first lets it end.
  void poll();
  void wait();

 private:
  /// How a checkpoint on disk wants to be kept.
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
