#pragma once

#include "stoker/base/json.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

/// The contents of a checkpoint. Tensors are whole and have their plain names: nothing tells how the run that wrote
/// them was laid out.
struct Snapshot {
  TensorStream model;
  TensorStream optimizer;
  Json state;

  /// The folder appears whole and synced, or not at all.
  void write(const fs::path& folder) const;
};

}  // namespace stoker
