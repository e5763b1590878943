#pragma once

#include "stoker/base/json.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

/// The contents of a checkpoint. Tensors are unsharded and have their plain names, so nothing depends on the parallel
/// layout of the run that wrote them.
struct Snapshot {
  TensorStream model;
  TensorStream optimizer;
  Json state;

  /// Writes the checkpoint atomically: `folder` appears complete and synced to disk, or not at all.
  void write(const fs::path& folder) const;
};

}  // namespace stoker
