#pragma once

#include <optional>
#include <string>

#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// A run's folder, held by one process at a time. If nothing is written to a new one, it is removed again.
class RunFolder {
 public:
  static constexpr auto kRecipeFile = "recipe.yaml";
  static constexpr auto kLogFile = "train.log";
  static constexpr auto kTraceFile = "trace.json";

  /// What the `run.json` in `path` notes; an empty object if the folder is no run.
  static Json notes_in(const fs::path& path);

  /// Throws an `InputError` if another process has the folder, or it has files that a run would overwrite.
  explicit RunFolder(fs::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  const fs::path& path() const { return path_; }

  /// What `run.json` notes beside the versions; null for a key that it lacks.
  Json note(const std::string& key) const { return notes_.value(key, Json()); }
  void set_note(const std::string& key, Json value);

  /// Marks the folder as a run's, and writes its recipe.
  void begin(const std::string& recipe);
  /// Moves the run's files to a new folder beside this one, and returns that. Other files stay.
  fs::path move_aside();

 private:
  void write_notes();

  fs::path path_;
  fs::path existing_;  // The deepest folder on the path that we did not make.
  std::optional<File> lock_;
  Json notes_ = Json::object();
};

}  // namespace stoker
