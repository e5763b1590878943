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
  /// The same for up to `count` of them, the newest first.
  std::vector<Checkpoint> newest(int64_t count) const;

  /// Readies the folder for a run that goes on from `step`: removes unfinished writes, and sets later
  /// checkpoints, which must be damaged, aside.
  void tidy(int64_t step) const;

  /// Writes the snapshot under each name in turn, and then removes all but the newest `keep` checkpoints of steps.
  void write(const Snapshot& snapshot, const std::vector<std::string>& names, std::optional<int64_t> keep) const;
  /// The same on another thread, for a snapshot that is a copy. Waits for the save before it.
  void save(Snapshot snapshot, std::vector<std::string> names, std::optional<int64_t> keep);
  /// Throws if the save under way has failed. `wait` first lets it end.
  void poll();
  void wait();

 private:
  std::map<int64_t, fs::path, std::greater<>> steps() const;

  fs::path path_;
  std::future<void> saving_;
};

}  // namespace stoker
