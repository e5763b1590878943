#pragma once

#include <map>
#include <optional>
#include <string>

#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// A run's folder, locked so that only one process uses it at a time. A newly created folder is removed again if
/// nothing was written to it.
class RunFolder {
 public:
  static constexpr auto kRecipeFile = "recipe.yaml";
  static constexpr auto kLogFile = "train.log";
  static constexpr auto kTraceFile = "trace.json";

  /// Returns the contents of the `run.json` in `path`, or an empty object if `path` is not a run folder.
  static Json notes_in(const fs::path& path);
  /// Sets `key` in the `run.json` in `path` without taking the lock, which is for a rank whose job is failing. Returns
  /// false if this rank sees no run folder there.
  static bool set_note_in(const fs::path& path, const std::string& key, const Json& value);

  /// Creates the folder if needed, and locks it. Throws an `InputError` if another process holds the lock, or if the
  /// folder is not a run folder and has files that a run would overwrite.
  explicit RunFolder(fs::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  const fs::path& path() const { return path_; }

  /// Returns the value of `key` in `run.json`, or null if there is no such key.
  Json note(const std::string& key) const { return notes_.value(key, Json()); }
  /// Sets `key` in `run.json`, and rewrites the file if the value has changed.
  void set_note(const std::string& key, Json value);

  /// Marks the folder as a run folder by writing `run.json`, and writes `recipe` to `recipe.yaml`. `programs` are the
  /// files that the recipe names within the folder.
  void begin(const std::string& recipe, const std::map<std::string, std::string>& programs = {});
  /// Moves the run's files to a new folder next to this one, and returns its path. Files that do not belong to the run
  /// stay where they are.
  fs::path move_aside();

 private:
  void write_notes();

  fs::path path_;
  fs::path existing_;  // The deepest folder on the path that existed before the constructor ran.
  std::optional<File> lock_;
  Json notes_ = Json::object();
};

}  // namespace stoker
