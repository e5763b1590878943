#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// The version of checkpoints and run folders. Raise it only together with a migration from the one before.
inline constexpr int64_t kFormatVersion = 2;

/// A checkpoint whose files are missing, cut short or altered.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// A checkpoint on disk that has passed its checksums. It keeps its files open, so it stays the same even if the run
/// that wrote it goes on and replaces or removes the folder.
class Checkpoint {
 public:
  static constexpr auto kModelFile = "model.safetensors";
  static constexpr auto kOptimizerFile = "optimizer.safetensors";
  static constexpr auto kStateFile = "state.json";

  explicit Checkpoint(fs::path folder);
  /// Returns a checkpoint's `state` without checking its other files.
  static Json read_state(const fs::path& folder);

  const fs::path& folder() const { return folder_; }
  /// The contents of `state.json`, migrated to the current format.
  const Json& state() const { return state_; }
  const std::shared_ptr<const File>& model_file() const { return model_file_; }
  const std::shared_ptr<const File>& optimizer_file() const { return optimizer_file_; }
  int64_t step() const { return state_.at("step"); }
  /// Tells this checkpoint's weights from any other's.
  std::string fingerprint() const;

 private:
  fs::path folder_;
  Json state_;
  std::shared_ptr<const File> model_file_;
  std::shared_ptr<const File> optimizer_file_;
};

}  // namespace stoker
