#pragma once

#include <optional>

#include "stoker/base/random.h"
#include "stoker/kernels/ops.h"

namespace stoker::nn {

/// What layers may know of the samples that are passing through them. The engine sets it with `Scoped<Round>`.
struct Round {
  kernels::SharedBatch batch;
  std::optional<Random> random;  ///< The step's. It is empty outside an engine.
  int64_t first_sample = 0;      ///< Its place in the step's whole batch. The others follow it.

  /// Null outside a round, and in a group of one.
  static const kernels::SharedBatch* shared_batch() {
    const kernels::SharedBatch& shared = Scoped<Round>::current().batch;
    return shared.group.size() > 1 ? &shared : nullptr;
  }
};

}  // namespace stoker::nn
