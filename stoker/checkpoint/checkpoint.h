#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// The format version of checkpoints and run folders. Raise it only together with a migration from the previous
/// version.
inline constexpr int64_t kFormatVersion = 2;

/// The error for a checkpoint whose files are missing, truncated or altered.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// A checkpoint on disk whose checksums have been verified. It keeps its files open, so its contents stay the same even
/// if the run that wrote it later replaces or removes the folder.
class Checkpoint {
 public:
  static constexpr auto kModelFile = "model.safetensors";
  static constexpr auto kOptimizerFile = "optimizer.safetensors";
  static constexpr auto kStateFile = "state.json";

  /// Opens and verifies the checkpoint in `folder`. Throws `DamagedCheckpoint` if the verification fails.
  explicit Checkpoint(fs::path folder);
  /// Returns a checkpoint's `state` without checking its other files.
  static Json read_state(const fs::path& folder);

  const fs::path& folder() const { return folder_; }
  /// Returns the contents of `state.json`, migrated to the current format.
  const Json& state() const { return state_; }
  const std::shared_ptr<const File>& model_file() const { return model_file_; }
  const std::shared_ptr<const File>& optimizer_file() const { return optimizer_file_; }
  int64_t step() const { return state_.at("step"); }
  /// Returns a string that identifies this checkpoint's weights: the step and the checksum of the model file.
  std::string fingerprint() const;

 private:
  fs::path folder_;
  Json state_;
  std::shared_ptr<const File> model_file_;
  std::shared_ptr<const File> optimizer_file_;
};

}  // namespace stoker
