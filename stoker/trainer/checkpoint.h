#pragma once

#include <cstdint>
#include <string>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// The version of checkpoints and run folders. Raise it only together with a migration from the one before.
inline constexpr int64_t kFormatVersion = 1;

/// A checkpoint whose files are missing, cut short or altered.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// A checkpoint on disk that has passed its checksums.
class Checkpoint {
 public:
  static constexpr auto kModelFile = "model.safetensors";
  static constexpr auto kOptimizerFile = "optimizer.safetensors";
  static constexpr auto kStateFile = "state.json";

  explicit Checkpoint(fs::path folder);

  const fs::path& folder() const { return folder_; }
  const Json& state() const { return state_; }
  int64_t step() const { return state_.at("step"); }
  /// Tells this checkpoint's weights from any other's.
  std::string fingerprint() const;

 private:
  fs::path folder_;
  Json state_;
};

}  // namespace stoker
